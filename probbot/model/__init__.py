"""The statistical model: posteriors learned from outcomes, and the probabilities that they imply.

`evidence` is the entry point. The default model (`anchored`) has the steps of docs/model.md:

1. `decay`, `buckets`: time-decayed trial counts in a tree of buckets.
2. `trend`, `cells`, `curves`, `design`: a logistic regression with the price as its offset.
3. `score_covariance`, `design_effect`, `dispersion`: the clustered variance of its score.
4. `shrinkage`: the penalty on each coefficient, from a mixture prior.
5. `pooling`: hierarchical Beta shrinkage of each bucket towards the trend.
6. `pricing`: the probability and credible interval of a trade.
"""
