import sys

from seqmill.cli.main import main

sys.exit(main())
