"""Reading and validating what users hand in."""

from streamav_utils.inputs.case_files import CaseSet, load_cases
from streamav_utils.inputs.case_records import (
    VIDEO_SUFFIXES,
    case_record,
    loose_id,
    parse_case,
    parse_cases,
    plain_name,
    respellings,
    write_cases,
)
from streamav_utils.inputs.folders import (
    check_out,
    is_results_folder,
    is_video,
    name_list,
    sound_beside,
    step_of,
    video_entry,
)
from streamav_utils.inputs.manifest import plain_seed, seed_with_sample
from streamav_utils.inputs.matching import Matcher
from streamav_utils.inputs.sources import Source, duplicates, load_rollouts, with_missing
from streamav_utils.inputs.text_files import (
    NO_VALUE,
    TOTAL,
    has_columns,
    parse_number,
    parse_seconds,
    read_json_rows,
    read_table,
    read_text,
    read_yaml,
    validate,
    write_csv,
)
