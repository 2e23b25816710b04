"""Beta posteriors, priors, intervals, scores, recalibration and Kelly stakes."""
