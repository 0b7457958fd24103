from .aggregates import plot_aggregate as plot_aggregate
from .aggregates import plot_improvement as plot_improvement
from .aggregates import plot_profile as plot_profile
from .boxes import plot_boxes as plot_boxes
from .curves import plot_curves as plot_curves
from .maps import plot_maps as plot_maps
from .scaling import plot_scaling as plot_scaling
