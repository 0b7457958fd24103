from . import display as display
from . import overall as overall
from . import page as page
from .document import write_report as write_report
from .export import write_table as write_table
from .means import MeansTable as MeansTable
