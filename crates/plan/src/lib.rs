//! polder's pure planner, its run-time forecasts and the promise checker.
