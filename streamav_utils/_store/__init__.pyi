from .folder import Store as Store, write_tables as write_tables
from .history import History as History, describe as describe
from .records import (
    CASE_TYPES as CASE_TYPES,
    EVENT_COLUMNS as EVENT_COLUMNS,
    Record as Record,
    observations_of as observations_of,
    read_record as read_record,
    read_records as read_records,
    read_series as read_series,
    rollout_file as rollout_file,
)
from .staleness import with_stored_inputs as with_stored_inputs
from .tables import (
    definitions as definitions,
    join_imported as join_imported,
    read_facts as read_facts,
    write_files as write_files,
    write_own_csv as write_own_csv,
)
