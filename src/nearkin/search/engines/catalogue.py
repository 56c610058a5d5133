"""Every engine, by its role. Where several in a list would do, the first is taken."""

from nearkin.search.engines.bits import BitBuilder
from nearkin.search.engines.brute import BruteBuilder
from nearkin.search.engines.cells import CellBuilder
from nearkin.search.engines.device.builder import TensorBuilder
from nearkin.search.engines.postings import PostingsBuilder
from nearkin.search.engines.tree import TreeBuilder

# These answer whole batches where they accept the rows, and hand what they cannot to the others.
BATCH_ENGINES = (TensorBuilder(),)

# The planner builds these once the queries can repay it, and tries them against each other.
FILTERS = (TreeBuilder(), CellBuilder())

# These serve until then, and where no filter can work.
SCANS = (PostingsBuilder(), BitBuilder(), BruteBuilder())

ALGORITHMS = ("auto", BruteBuilder.name, *(each.name for each in (*FILTERS, *BATCH_ENGINES)))
