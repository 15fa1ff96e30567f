import pytest
import torch
from hypothesis import HealthCheck, settings

torch.set_num_threads(1)  # two processes share the cores, and small models gain nothing from a second thread

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
