import sys

from ascend_jax.cli import main

sys.exit(main())
