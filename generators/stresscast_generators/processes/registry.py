"""Every kind that a suite file can name. A new process or part is one class and one entry here."""

from stresscast_generators.processes import centres, events, innovations, scales, shocks
from stresscast_generators.processes.composed import Composed
from stresscast_generators.processes.drawn import Drawn
from stresscast_generators.processes.markov import MarkovSwitching
from stresscast_generators.processes.process import Process
from stresscast_generators.processes.twin import Twin
from stresscast_generators.processes.var import VectorAutoregression
from stresscast_generators.schema import Variant

# The first kind of each role is the one meant where a file names none.
KINDS: dict[type, tuple[type[Variant], ...]] = {
    Process: (Composed, MarkovSwitching, VectorAutoregression, Drawn, Twin),
    centres.Centre: (centres.Linear, centres.Piecewise),
    centres.Cycle: (centres.Sinusoid, centres.Seasons, centres.NoCycle),
    scales.Scale: (scales.Constant, scales.Ramp, scales.Garch, scales.StochasticVolatility, scales.EventFeedback),
    innovations.Innovation: (
        innovations.Gaussian,
        innovations.StudentT,
        innovations.SkewNormal,
        innovations.Mixture,
        innovations.Donor,
    ),
    events.Events: (events.Outliers, events.LevelEvents, events.NoEvents),
    shocks.Shock: (
        shocks.Change,
        shocks.LevelShift,
        shocks.TrendBreak,
        shocks.SeasonChange,
        shocks.ClockChange,
        shocks.Spike,
        shocks.Stuck,
        shocks.Gap,
        shocks.Units,
    ),
}
