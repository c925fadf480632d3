"""`python -m llm_dialect` is `llmc`."""

import sys

from llm_dialect.cli import main

sys.exit(main())
