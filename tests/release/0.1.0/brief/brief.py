import redraft


@redraft.component
def reward(prompt, limit):
    return limit / len(prompt)
