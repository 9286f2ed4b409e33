first_party_plugin(rewards)
