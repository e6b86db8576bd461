"""Results on disk. `load_results` reads a folder, and `Store` writes one."""

from streamav_utils.store.folder import Store
from streamav_utils.store.results import Results, load_results
