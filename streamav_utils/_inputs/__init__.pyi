from .case_files import CaseSet as CaseSet, load_cases as load_cases
from .case_records import (
    VIDEO_SUFFIXES as VIDEO_SUFFIXES,
    case_record as case_record,
    loose_id as loose_id,
    parse_case as parse_case,
    parse_cases as parse_cases,
    plain_name as plain_name,
    respellings as respellings,
)
from .folders import (
    check_out as check_out,
    is_results as is_results,
    is_video as is_video,
    listed as listed,
    sound_beside as sound_beside,
    step_of as step_of,
    video_entry as video_entry,
)
from .json_rows import read_json_rows as read_json_rows
from .matching import Matcher as Matcher
from .params import read_yaml as read_yaml, validate as validate
from .sources import (
    Source as Source,
    duplicates as duplicates,
    load_rollouts as load_rollouts,
    with_missing as with_missing,
)
from .tables import (
    NO_VALUE as NO_VALUE,
    TOTAL as TOTAL,
    has_columns as has_columns,
    parse_number as parse_number,
    parse_seconds as parse_seconds,
    read_table as read_table,
    read_text as read_text,
    write_csv as write_csv,
)
