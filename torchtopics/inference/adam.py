"""Adam, written out: torch.optim imports the compiler stack, which takes longer than most fits."""

from collections.abc import Sequence

from torch import Tensor

from torchtopics.inference.ranks import Ranks


class Adam:
    def __init__(self, weights: Sequence[Tensor], decays: tuple[float, float], epsilon: float) -> None:
        self.weights, self.decays, self.epsilon = list(weights), decays, epsilon
        self.moments = [weight.new_zeros(2, *weight.shape) for weight in weights]

    def step(self, gradients: Sequence[Tensor], number: int, rate: float, ranks: Ranks) -> None:
        """Take step `number`, from 1, up the mean of the ranks' gradients."""
        gradients = [gradient.nan_to_num(0, 0, 0) for gradient in gradients]  # a draw may underflow
        if gradients:
            ranks.average(*gradients)
        first, second = self.decays
        for weight, gradient, (mean, square) in zip(self.weights, gradients, self.moments, strict=True):
            mean.lerp_(gradient, 1 - first)
            square.lerp_(gradient**2, 1 - second)
            weight.addcdiv_(
                mean / (1 - first**number), (square / (1 - second**number)).sqrt() + self.epsilon, value=rate
            )
