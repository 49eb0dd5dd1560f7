"""The methods that score a pair."""

from gpudiff.correlation.models.adaptive import AdaptiveMixture
from gpudiff.correlation.models.classical import FisherTest, InteractionTest
from gpudiff.correlation.models.discordant import DiscordantMixture
from gpudiff.correlation.models.method import Method

METHODS: dict[str, type[Method]] = {
    "adaptive": AdaptiveMixture,
    "discordant": DiscordantMixture,
    "fisher": FisherTest,
    "interaction": InteractionTest,
}
