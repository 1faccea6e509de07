"""torch is optional, so without it the modules that import it have no doctests."""

import importlib.util

collect_ignore = [] if importlib.util.find_spec("torch") else ["hyperdp/torch"]
