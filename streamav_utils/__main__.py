import sys

from streamav_utils.cli import main

sys.exit(main())
