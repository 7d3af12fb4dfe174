"""Builds the Serve application, for both `clipgist serve` and a Serve config."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ray import serve

from clipgist.errors import UsageError
from clipgist.models.model import Model, load_model
from clipgist.pipeline.capacity import capacity
from clipgist.pipeline.resources import Capacity, plan_replicas, plan_resources
from clipgist.serving.api import Api
from clipgist.serving.decoder import Decoder
from clipgist.serving.encoder import Encoder
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.keywords import KeywordDeployment
from clipgist.serving.uploads import MAX_ARRIVING
from clipgist.settings.keywords import RouteSettings, gpus_per_engine
from clipgist.settings.serve import ServiceSettings
from clipgist.video.process import KEEP_FREED_MEMORY, ONE_HEAP

_SPARE_REQUESTS = 256
_EVERY_DEPLOYMENT = {
    "health_check_period_s": 2,
    "max_constructor_retry_count": 3,
    "graceful_shutdown_wait_loop_s": 0.2,
    "logging_config": {"log_level": "WARNING", "enable_access_log": False},
}


def build(args: dict[str, Any]) -> Any:
    """Return the application. This is the `import_path` of a Serve config."""
    settings = ServiceSettings.load(**args)
    return assemble(settings, load_models(settings.model), service_capacity())


def service_capacity() -> Capacity:
    """Return what the cluster has for the service."""
    return capacity(gpus_per_engine(RouteSettings().with_environment().vllm_options))


def load_models(given: Sequence[str]) -> dict[str, Model]:
    """Read the models, by name. They are sent to the replicas, so all of those serve the same weights."""
    models: dict[str, Model] = {}
    for item in given:
        named = re.fullmatch(r"([\w.-]+)=(.+)", item)
        model = load_model(named[2], name=named[1]) if named else load_model(item)
        model.spec()
        if models.setdefault(model.name, model) is not model:
            raise UsageError(f"two models are called {model.name!r}; name one, as in --model other={item}")
    return models


def assemble(settings: ServiceSettings, models: Mapping[str, Model], cluster: Capacity) -> Any:
    """Bind the deployments, each sized for the cluster."""
    # The default folder and a relative one must mean the same to every replica.
    settings = settings.model_copy(update={"jobs": JobStore.of(settings).location})
    models = {name: model.routed(lambda: cluster.gpus >= 1) for name, model in models.items()}
    # Only the encoders need all the weights.
    cards = {name: replace(model, tensors={}) for name, model in models.items()}
    scorers = {name: replace(model, tensors=model.scorer.video_tensors()) for name, model in models.items()}
    with_keywords = {name: model for name, model in cards.items() if model.spec().route}
    # One that runs here, if any does, decides what the keywords deployment needs.
    features = [feature for model in cards.values() for feature in model.spec().features.values()]
    routes = [feature.route for feature in features if feature.route]
    route = min(routes, key=lambda one: one.backend == "server", default=None)
    resources = plan_resources(cluster, route)
    replicas = plan_replicas(cluster)
    keyword_pool = resources.keyword_pool
    shares_gpu = bool(keyword_pool and keyword_pool.gpus and resources.encoder_gpus)
    # A replica that is scaled away must be let finish a long video.
    shared = _EVERY_DEPLOYMENT | {"graceful_shutdown_timeout_s": settings.timeout_seconds}
    batch = resources.batch_size * resources.encoder_threads
    encoder = serve.deployment(
        Encoder,
        ray_actor_options={
            "num_cpus": resources.encoder_cpus,
            # Serve adds replicas by their real load, and each should get a card of its own.
            "num_gpus": resources.encoder_gpus if shares_gpu else math.ceil(resources.encoder_gpus),
            "runtime_env": {"env_vars": KEEP_FREED_MEMORY},
        },
        # It puts its own queue in order.
        max_ongoing_requests=8 * batch + _SPARE_REQUESTS,
        autoscaling_config=_autoscaling(
            1 if shares_gpu else replicas.max_encoders,
            batch if resources.encoder_gpus else resources.encoder_threads,
        ),
        **shared,
    ).bind(models, resources.batch_size, resources.encoder_threads)
    keywords = None
    if route and keyword_pool:
        keywords = serve.deployment(
            KeywordDeployment,
            ray_actor_options={"num_cpus": keyword_pool.cpus, "num_gpus": keyword_pool.gpus},
            max_ongoing_requests=_SPARE_REQUESTS,
            autoscaling_config=_autoscaling(keyword_pool.most or replicas.max_encoders, route.concurrency),
            **shared,
        ).bind(encoder, with_keywords, keyword_pool.threads)
    decoder = serve.deployment(
        Decoder,
        ray_actor_options={"num_cpus": replicas.decoder_cpus, "runtime_env": {"env_vars": ONE_HEAP}},
        # It queues for itself: Serve's router backs off from a full replica, which then stands idle.
        max_ongoing_requests=settings.max_uploads + settings.max_jobs + _SPARE_REQUESTS,
        autoscaling_config=_autoscaling(replicas.max_decoders, replicas.decoder_cores),
        **shared,
    ).bind(encoder, keywords, scorers, replicas.decoder_cores, settings)
    api_requests = settings.max_uploads + MAX_ARRIVING + _SPARE_REQUESTS
    # Serve lets more in than the API takes, so that probes are answered and refusals are the API's own.
    return serve.deployment(
        serve.ingress()(Api),
        ray_actor_options={"num_cpus": 0, "runtime_env": {"env_vars": ONE_HEAP}},
        max_ongoing_requests=api_requests,
        max_queued_requests=api_requests,
        autoscaling_config=_autoscaling(1, settings.max_uploads),
        **shared,
    ).bind(decoder, cards, settings)


def _autoscaling(most: int, target: int) -> dict[str, Any]:
    return {
        "min_replicas": 1,
        "max_replicas": most,
        "target_ongoing_requests": target,
        "upscale_delay_s": 5,
        "look_back_period_s": 15,
        "downscale_delay_s": 300,
    }
