"""Every size past which a request is refused or a search stops."""

# Programs and formula files
MAX_TEXT_BYTES = 10_000_000
MAX_NESTING = 10_000
MAX_DIGITS = 4_000  # in one number
MAX_MODULUS = 256
MAX_DISTANCE = 256  # of `prev`
MAX_EXPANSION = 1_000_000  # parts that ranges, families, functions, `any` and the like write out
MAX_KEYS = 6  # distances of `here` in one count
MAX_CASES = 4096  # that conditionals, min and max make of one comparison
MAX_FOC_NESTING = 100  # in a sentence of FOC[+;MOD]
MAX_FOC_KINDS = 100_000  # symbols · period, that one of its quantifiers tells apart

# Models, and the words that they read
MAX_WORD_LENGTH = 2**32
MAX_WEIGHT_BYTES = 2_000_000_000
MAX_HARD_LENGTH = 2000  # attention in exact rationals is quadratic, and slow
MAX_LISTED_TOKENS = 1000  # of a vocabulary, all taken as symbols unless told otherwise
MAX_SMOOTH_LENGTH = 4096
MAX_CIRCUIT_EDGES = 500_000  # in the whole graph
MAX_CIRCUIT_WORK = 50_000_000_000  # multiplications, to corrupt each wired edge on one pair
MAX_PAGE_SYMBOLS = 5000
MAX_PAGE_VALUES = 50_000_000  # places · layers · width
MAX_PAGE_SUBFORMULAS = 2000  # that get a row of their own
MAX_PAGE_SUBFORMULA_VALUES = 500_000  # places · subformulas
MAX_PAGE_DIMENSIONS = 64  # of a stream that has no labels

# First-order formulas
MAX_NODES = 5_000_000  # in one definition
MAX_WIDTH = 100_000  # positions that spell one short number
MAX_MULTIPLIER = 100_000  # of a count, when lowering
MAX_BOUNDING_STEPS = 5_000_000  # nodes visited to bound one definition
MAX_FORMULA_SECONDS = 600  # for one word, unless the user says otherwise
MAX_LISTED_TUPLES = 1000  # that satisfy a formula with free variables: about a screenful
MAX_SUMMANDS = 50
MAX_WIRES = 5_000_000

# Floats of p bits, and translation
MAX_BITS = 128
MAX_OFFSET = 30
MAX_P_BIT_LENGTH = 8192  # every activation is kept, and attention is quadratic
MAX_TRANSLATED_WEIGHTS = 100_000
MAX_TRANSLATED_SYMBOLS = 5_000

# Regular expressions
MAX_REGEX_POSITIONS = 10_000
MAX_AUTOMATON_STATES = 50_000
MAX_AUTOMATON_MOVES = 20_000_000  # states · symbols

# Trying `mod` and `prev` for an automaton multiplies its edges
MAX_SMALL_CONTEXT_EDGES = 4000  # allowed whatever the growth
MAX_CONTEXT_EDGES = 100_000
MAX_STABLE_SIZE = 200_000  # edges in the graph that tests all moduli and distances at once
MAX_IDLE_LENGTH = 2000  # of a word that is repeated in such a graph before it is stable
MAX_MASK_BITS = 4_000_000_000  # in the sets of edges that building a program keeps

# Data sets
MAX_SAMPLE_COUNT = 1_000_000
MAX_SAMPLE_LENGTH = 100_000
MAX_SAMPLE_SYMBOLS = 100_000_000
MAX_LISTED_NODES = 2000  # past this, `sample` does not try to list a language model's states
MAX_LISTED_LABELS = 32  # likewise, of a program with outputs
MAX_WALK_BANDS = 400  # of lengths, that walks aim at
MAX_WALK_ROUNDS = 12
MAX_WALK_SYMBOLS = 2_000_000  # in a round
MAX_STEPPED_WORDS = 2048  # read side by side
MAX_STEPPED_VALUES = 64_000_000  # held for those words
MAX_CONFIRMED_VALUES = 20_000_000  # nodes · positions, in a batch of walked words

# Learning. A larger data set is searched in part, and checked in full.
MAX_LEARNING_WORDS = 2000
MAX_LEARNING_POSITIONS = 50_000
MAX_LEARNED_DEPTH = 6
MAX_LEARNED_STATES = 48
MAX_LEARNING_FEATURES = 4000  # at one depth
MAX_LEARNED_TERMS = 5  # counts in a comparison whose weights are solved for
MAX_LEARNED_WEIGHT = 30
MAX_FACTOR = 8  # symbols, in those that are taken from the data
MAX_SUBSEQUENCE = 6

# Training, of models small enough for the other commands to take
MAX_TRAINED_LENGTH = 2048
MAX_TRAINED_WEIGHTS = 100_000_000

# Auditing and decompiling
MAX_NUMPY_WEIGHT_BYTES = 16_000_000  # a larger folder runs in `transformers`
MAX_TESTED_LENGTH = 8192  # on which a live module is compared with its weights: quadratic time
MAX_THRESHOLD_VALUES = 20_000_000  # symbols · nodes, of the words steered to thresholds at once
MAX_PROBED_POSITIONS = 40_000
MAX_PROBED_VALUES = 50_000_000  # positions · layers · width
MAX_DECOMPILED_SIZE = 30  # tests in a learned rule, past which it only memorises the model's slips
MAX_DISAGREEMENT = 0.15  # the share of test words on which a decompiled program may differ

# Verifying and explaining
MAX_VERIFIED_LENGTH = 1_000_000_000  # times a ratio of 32 bits, this fits a 64-bit integer
MAX_CONFIRMED_LENGTH = 3_000_000  # of a failing word that a model of two blocks is run on whole
MAX_LINEAR_SETS = 20_000  # that are tried for a language, and cones that are made of them
MAX_PERIODS = 32  # of one linear set
MAX_OPEN_REGIONS = 500_000  # which take about 300 MB
MAX_BANDED_STATES = 100
MAX_BANDED_NODES = 30_000
MAX_UNROLLED_STATES = 1_000_000  # of a language, summed over the lengths
MAX_LISTED_WORDS = 100_000_000  # which takes a small model about half an hour
MAX_ENCLOSURE_BYTES = 500_000_000  # of the keys and values of all nodes
MAX_EXPLAINED_LENGTH = 1_000  # since every head's weights are kept for every pair of places

# Searches of a program's states. None is a time, so that a seed gives the same data anywhere.
MAX_SEARCH_VALUES = 12_000_000  # integers held in all states; with their overhead, about 500 MB
MAX_SEARCH_EFFORT = 30_000_000  # which bounds the memory of the phases
MAX_INTERVAL_VALUES = 3_000_000  # places · gates
MAX_UNPROBED_NODES = 200  # that splitting `here` adds; past this, a claim is first tried on samples
MAX_SPLIT_NODES = 200_000  # past this, it is only tried on samples
MAX_SPLIT_GATES = 20_000  # likewise, in what is left once the two sides share their gates
MAX_SEARCHED_STATES = 20_000  # in a search for a member that starts with one prefix
MAX_FUTURE_GATES = 5_000_000  # evaluated in all such searches, which is about two seconds
MAX_GRAPH_MOVES = 600_000  # breadth first; about half as many again may follow in other orders
MAX_GRAPH_EFFORT = 1_000_000  # on phases, likewise
MAX_PATH_LOOKUPS = 1_000_000_000  # states · lengths · symbols
MAX_PATH_ENTRIES = 15_000_000  # pairs of a state and a length from which a goal can be reached
