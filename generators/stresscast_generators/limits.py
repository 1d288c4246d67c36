"""The stated limits on a suite and on a draw. docs/suites.md lists them for users."""

MAX_FILE_BYTES = 16 * 2**20
MAX_KEYS = 20_000
MAX_KEYS_PER_TABLE = 256
# Counted after inheritance and crossing, which can multiply what a small file holds.
MAX_NUMBERS = 500_000

MAX_MECHANISMS = 256
MAX_LENGTH = 65_536
MIN_CONTEXT, MAX_CONTEXT = 16, 8_192
MAX_HORIZON = 2_048
MAX_HORIZONS = 16
MAX_ORIGINS = 16
MAX_CHANNELS = 32
MAX_STATES = 8
MAX_SEASONS = 8
MAX_OPEN_RUNS = 8_192
MAX_SHAPE_VALUES = 16_384
MAX_LAGS = 2_048
MAX_RANGES = 64
# Of one process with ranges. Each takes up to a few seconds to compute.
MAX_TABLES = 16

MAX_TASKS = 400_000
MAX_STORED_VALUES = 180_000_000  # 1.44 GB of contexts, futures, moments and histories
MAX_SIMULATED_VALUES = 1_000_000_000

MIN_TWIN_VALUES = 80
MAX_TWIN_SERIES = 2_000
MAX_TWIN_REACH = 2_000_000
MAX_HARMONICS = 84

MAX_DONOR_VALUES = 400_000
# Robust STL takes time in proportion to values × period.
MAX_DONOR_WORK = 20_000_000
