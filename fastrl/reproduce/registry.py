"""Which reproductions there are. Importing this loads none of them."""

# Each module of `fastrl.reproduce.studies`, and the findings that its `findings()` yields.
STUDIES = {
    "gridworlds": {
        "4.1": "STAR-MAX, R-MAX and Q-learning on gridworlds of growing size",
        "4.2": "STAR-MAX's reward falls as its envelope grows",
    },
    "red_herring": {"4.4": "Dropping states at random from the envelope"},
    "figure_eight": {"4.5": "An envelope learned by watching a teacher"},
    "bandit_transfer": {
        "6.6": "Action values transferred between bandits by three mappings",
        "6.7": "Delayed Q-learning's reward after transfer between bandits",
        "6.8": "Arms tried after transfer between bandits",
        "6.9": "Q-learning's reward after transfer between bandits",
    },
    "chain_transfer": {"6.10": "The bias of transferred values, from reset to double reset"},
    "taxi_transfer": {"6.11": "Transfer from Red Herring to Taxi"},
    "arm_transfer": {
        "6.12": "Transfer from a two-joint to a three-joint arm",
        "6.13": "The arm's states with a good final action",
        "6.14": "The arm's states where the transferred values are admissible",
        "6.15": "The arm's visits, by state",
        "6.16": "The arm's busy states with a good final action",
        "6.17": "The arm's busy states where the transferred values are admissible",
        "6.18": "Good final actions in the arm's busy, admissible states",
    },
    "maximum_values": {
        "7.3": "Maximum values over a domain prune actions",
        "7.4": "One task of high values spoils the maxima",
    },
    "evolved_tables": {"7.6": "Exploration tables evolved on six domains of bandits"},
    "learned_tables": {
        "7.7": "Exploration tables learned on domains of four arms",
        "7.8": "Exploration tables learned on domains of ten arms",
        "7.9": "Learned tables against averaged values, on bandits",
    },
    "reset_domains": {
        "7.10": "Sizes of the tables learned on domains of reset chains",
        "7.11": "Learned tables against R-MAX and averaged values, on reset chains",
    },
    "pruned_pairs": {"pruned-pairs": "Sample complexity with an exploration table"},
    "weak_heuristics": {"weak-heuristics": "Sample complexity from a weak admissible heuristic"},
    "transfer_bounds": {"transfer-bounds": "Sample complexity after transfer"},
    "domain_complexity": {"domain-complexity": "A domain's sample complexity against its measures"},
    "scaling": {"scaling": "Sample complexity at the theorems' m and at the least m"},
    "generative": {"generative": "How a generative learner's samples grow with the horizon"},
    "lock": {"lock": "Q-learning needs exponential time on the combination lock"},
    "costs": {"costs": "Time for a step, space and sample complexity of six agents"},
    "interval_estimation": {
        "strehl-littman": "R-MAX, E3, MBIE and MBIE-EB on RiverSwim and SixArms"
    },
    "posterior_sampling": {"osband": "PSRL against UCRL2, on RiverSwim and on random MDPs"},
    "regret_bound": {"regret-bound": "Regret on RiverSwim over 10¹² steps, beside UCRL2's bound"},
    "cliff": {"cliff": "Sarsa against Q-learning on the cliff"},
    "windy_gridworld": {"windy-gridworld": "Sarsa on the windy gridworld"},
    "maximization_bias": {"maximization-bias": "Q-learning against Double Q-learning, under noise"},
    "dyna_maze": {"dyna-maze": "Dyna-Q in a maze, with more and more planning"},
}

REPRODUCTIONS = {name: text for findings in STUDIES.values() for name, text in findings.items()}
