import sys

from gan_ratio.cli.main import main

sys.exit(main())
