"""Making rollouts: the streaming protocol, and the recipes that run a system from its YAML file."""

from streamav_utils.generation._plan import Plan, generate, plan
from streamav_utils.generation._streaming import Chunk, Recording, StreamingGenerator, record
from streamav_utils.generation._toy import ToyGenerator
