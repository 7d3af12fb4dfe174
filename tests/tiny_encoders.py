"""Small encoders with random weights, saved as their libraries save real ones."""


def write_tiny_timm(folder, side=64):
    """A ResNet-10 that takes `side` pixels, and so has a grid of `side` / 32 cells a side."""
    import timm
    import torch
    from timm.models import save_for_hf

    torch.manual_seed(0)
    network = timm.create_model("resnet10t", pretrained_cfg_overlay={"input_size": (3, side, side)})
    save_for_hf(network, folder, safe_serialization=True)
    return folder


def write_tiny_vit(folder, **saving):
    """A ViT of 48 pixels with 3 x 3 patches and 32 channels."""
    import torch
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ViTModel(ViTConfig(image_size=48, initializer_range=0.2, **shape)).save_pretrained(folder, **saving)
    ViTImageProcessor(size={"height": 48, "width": 48}).save_pretrained(folder)
    return folder


def write_tiny_image_and_text(folder):
    """A CLIP of 48 pixels that reads lower-case letters, and projects both sides to 16 values."""
    import string

    import torch
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPTokenizer

    letters = [letter + ending for letter in string.ascii_lowercase for ending in ("", "</w>")]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = CLIPTokenizer(vocab=vocabulary, merges=[])
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    tokens = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = CLIPConfig(
        text_config=shape | tokens | {"vocab_size": len(vocabulary), "max_position_embeddings": 24},
        vision_config=shape | {"image_size": 48, "patch_size": 16},
        projection_dim=16,
    )
    torch.manual_seed(0)
    CLIPModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    CLIPImageProcessor(size={"shortest_edge": 48}, crop_size=48).save_pretrained(folder)
    return folder


def write_tiny_siglip(folder, *, with_text=False, processor=None, **config):
    """A SigLIP of 50 pixels, of which its 3 x 3 patches cover 48. No weight is left at 0 or 1."""
    import torch
    from transformers import SiglipConfig, SiglipImageProcessor, SiglipModel, SiglipVisionModel

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
    both = SiglipConfig(
        text_config=shape | {"vocab_size": 8}, vision_config=shape | {"image_size": 50} | config
    )
    network = SiglipModel(both) if with_text else SiglipVisionModel(both.vision_config)
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    SiglipImageProcessor(size={"height": 50, "width": 50}, **processor or {}).save_pretrained(folder)
    return folder


def write_tiny_ears(folder):
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model, set_seed

    set_seed(0)
    narrow = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    Wav2Vec2Model(Wav2Vec2Config(conv_dim=[8] * 7, **narrow)).save_pretrained(folder)
    Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return folder
