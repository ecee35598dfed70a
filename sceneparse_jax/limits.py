"""The largest inputs that are accepted. Each is checked before memory is set aside for it."""

MAX_PIXELS = 150_000_000  # in one image or mask
MAX_BANDS = 16  # in one image
MAX_CLASSES = 1024
MAX_REGIONS = 2048  # in the parse of one image
MAX_CLASS_ID = 65_534  # predictions are 16-bit PNG at most, and 65,535 stands for unknown there
MAX_TEXT_BYTES = 1_000_000_000  # in one annotation file, class table or list
