from .confirmation import confirm as confirm
from .confirmation import confirm_cases as confirm_cases
from .orchestrator import run as run
from .rehearsal import dry_run as dry_run
from .runs.worklist import open_run as open_run
from .segmentation import segment as segment
from .settings import RunSettings as RunSettings
from .sheet import read_sheet as read_sheet
