"""Making rollouts: the streaming protocol, and the recipes that run a system from its YAML file."""

from streamav_utils.generation.planning import GenerationPlan, generate, plan
from streamav_utils.generation.streaming import Chunk, Recording, StreamingGenerator, record
from streamav_utils.generation.toy import ToyGenerator
