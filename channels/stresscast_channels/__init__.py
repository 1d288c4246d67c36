"""Channel studies: which channels of a multivariate series to keep, and which are related, useful and used.

Importing this package does not import torch.
"""

from stresscast_channels.measures.estimates import hierarchical_mean
from stresscast_channels.measures.rankings import compare_rankings
from stresscast_channels.study import check_settings, run_study
from stresscast_channels.systems import study_system
from stresscast_domain.study import Study
from stresscast_domain.study_settings import StudySettings

__all__ = [
    "Study",
    "StudySettings",
    "check_settings",
    "compare_rankings",
    "hierarchical_mean",
    "run_study",
    "study_system",
]
