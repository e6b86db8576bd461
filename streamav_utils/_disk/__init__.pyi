from .cache import Cache as Cache, Value as Value
from .files import (
    atomic as atomic,
    bundled as bundled,
    digest as digest,
    field_values as field_values,
    file_digest as file_digest,
    read_json as read_json,
    safe_name as safe_name,
    write_json as write_json,
    write_text as write_text,
)
from .ledger import Ledger as Ledger
