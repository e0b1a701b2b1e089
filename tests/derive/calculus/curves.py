"""The distinct curve models of NIST's nonlinear regression sets, by the name of one set."""

CURVES = {
    "Bennett5": "b1*(b2 + x).^(-1/b3)",
    "BoxBOD": "b1*(1 - exp(-b2*x))",
    "Chwirut1": "exp(-b1*x)./(b2 + b3*x)",
    "DanWood": "b1*x.^b2",
    "ENSO": "b1 + b2*cos(2*pi*x/12) + b3*sin(2*pi*x/12) + b5*cos(2*pi*x/b4) + b6*sin(2*pi*x/b4)"
    " + b8*cos(2*pi*x/b7) + b9*sin(2*pi*x/b7)",
    "Eckerle4": "b1/b2*exp(-0.5*((x - b3)/b2).^2)",
    "Gauss1": "b1*exp(-b2*x) + b3*exp(-(x - b4).^2/b5^2) + b6*exp(-(x - b7).^2/b8^2)",
    "Hahn1": "(b1 + b2*x + b3*x.^2 + b4*x.^3)./(1 + b5*x + b6*x.^2 + b7*x.^3)",
    "Kirby2": "(b1 + b2*x + b3*x.^2)./(1 + b4*x + b5*x.^2)",
    "Lanczos1": "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)",
    "MGH09": "b1*(x.^2 + x*b2)./(x.^2 + x*b3 + b4)",
    "MGH10": "b1*exp(b2./(x + b3))",
    "MGH17": "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)",
    "Misra1b": "b1*(1 - (1 + b2*x/2).^(-2))",
    "Misra1c": "b1*(1 - (1 + 2*b2*x).^(-0.5))",
    "Misra1d": "b1*b2*x.*(1 + b2*x).^(-1)",
    "Rat42": "b1./(1 + exp(b2 - b3*x))",
    "Rat43": "b1./(1 + exp(b2 - b3*x)).^(1/b4)",
    "Roszman1": "b1 - b2*x - arctan(b3./(x - b4))/pi",
}


def make_curve_problem(name):
    """Return the arguments of `Problem` for a least-squares fit of one curve."""
    model = CURVES[name]
    parameters = ", ".join(f"b{k}" for k in range(1, 10) if f"b{k}" in model)
    return f"sum((y - ({model})).^2)", parameters, f"x, y: m; {parameters}: scalar"
