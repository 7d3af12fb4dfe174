"""Downloads weights into the Hugging Face cache. Usage: python bake.py [gist]"""

import sys

from clipgist.encoders.weights import GIST_WEIGHTS

for name in sys.argv[1:]:
    {"gist": GIST_WEIGHTS.fetch}[name]()
