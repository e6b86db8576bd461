from ._asking import (
    ask as ask,
    cached_text as cached_text,
    caveat as caveat,
    evaluator as evaluator,
    settings_of as settings_of,
    text_key as text_key,
    write as write,
    written as written,
)
from ._attachments import open_image as open_image
from ._checks import (
    WORDS as WORDS,
    array as array,
    choice as choice,
    each_once as each_once,
    one_each as one_each,
)
from ._consent import UNBUDGETED_USD as UNBUDGETED_USD, Consent as Consent, with_cap as with_cap
from ._estimate import Estimate as Estimate, estimate as estimate, readiness as readiness
from ._rubrics import Rubric as Rubric, earlier_rubric as earlier_rubric, load_rubrics as load_rubrics
