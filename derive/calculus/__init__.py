"""The derivations: gradients, Hessians, closed forms, convexity and likelihoods."""
