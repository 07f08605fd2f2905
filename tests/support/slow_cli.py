"""The command line on a fake engine that logs each request: `python -m tests.support.slow_cli LOG ARGUMENT…`.

It answers nothing while there is a file `hold` beside the log.
"""

import sys
from pathlib import Path

from structgen.cli import main
from structgen.run import host
from tests.support.fake import FakeEngine
from tests.support.jobs import asked, person, until

with Path(sys.argv[1]).open("a", buffering=1) as log:

    def reply(request):
        print(asked(request), file=log)
        until(lambda: not Path(sys.argv[1]).with_name("hold").exists())
        return person(request)

    host.start_engine = lambda *arguments: FakeEngine(reply, delay=0.002)
    sys.exit(main(sys.argv[2:]))
