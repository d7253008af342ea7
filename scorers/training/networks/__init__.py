"""The networks. Each maps token ids, padded with 0, to features and the attention on each token.

The first feature is the logit. Padding never reaches a result, so no score depends on its batch.
"""
