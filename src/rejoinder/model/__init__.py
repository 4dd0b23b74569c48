"""The networks. Everything here sees tensors, never text or files.

A system (`systems/`) joins a backbone (`backbones/`), latent variables (`latents/`) and loss terms (`losses.py`).
`base.py` says what every system provides. The weights of the terms and their annealing belong to training.

Sun et al., hybrid latent variables (CHVT):

    The prior and posterior, equations 2 to 4    latents/gaussian.py   TokenGaussians
    The codes H, and z + H[k], equations 6 to 9  systems/chvt.py       Seq2SeqSystem.forward
    Self-separation, equations 5 and 10          systems/chvt.py       Seq2SeqSystem.nll_per_code
    The relaxed KL, equations 12 and 13          losses.py             relaxed_kl
    PLATO + HLV                                  systems/plato.py      PlatoSystem

Dai et al., the contrastive CVAE:

    The prior e_c and the posterior e_r          systems/cvae.py         CvaeSystem.encode
    The ELBO, equation 5                         systems/variational.py  VariationalSystem.forward
    The encoders and W_M, section 3.1            backbones/optimus.py    OptimusBackbone
    The contrastive loss, equation 6             losses.py               contrastive_loss
    W_k and the whole loss, equation 7           systems/cvae.py         CvaeSystem.further_terms
    The matcher of hard negatives, section 3.3   matcher.py              Matcher

Shapes are written as [replies, length, width]. K is the number of codes, and S the number of draws of z.
"""
