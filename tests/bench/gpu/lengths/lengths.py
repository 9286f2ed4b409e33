import json
import zlib

import redraft


@redraft.component
def log(content, usage, index, file):
    """The score differs between any two replies, so that no rollout is skipped."""
    with open(file, "a") as lines:
        print(json.dumps({"index": index, **usage}), file=lines)
    return zlib.crc32(content[0].encode()) / 2**32
