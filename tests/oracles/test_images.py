"""Images' and clips' token counts against transformers' processors, run whole on seeded sizes."""

import json
import math
import random

import pytest
import tokenizers
import torch
import transformers as hf
from probe import probe
from transformers.video_utils import VideoMetadata

RECORDED_RATE = 30

# The attributes that processors read, and the marks that they spell out.
NAMED = {
    name: f"<{name}>"
    for name in [
        "image_token",
        "video_token",
        "audio_token",
        "vision_start_token",
        "vision_end_token",
        "boi_token",
        "eoi_token",
        "boa_token",
        "eoa_token",
        "start_image_token",
        "end_image_token",
        "context_image_token",
        "img_line_break_token",
    ]
}
MARKS = [
    *(
        f"<|{name}|>"
        for name in ["image", "image_start", "image_end", "patch", "tile_x_separator", "tile_y_separator"]
    ),
    *(
        f"<|{name}|>"
        for name in ["begin_of_image", "end_of_image", "media_begin", "media_content", "media_end"]
    ),
    *(f"<|{name}|>" for name in ["video", "vid_start", "vid_end", "vid_frame_separator"]),
    *(f"]<]{name}[>[" for name in ["image", "video", "start of image", "end of image"]),
    *["[IMG]", "[IMG_BREAK]", "[IMG_END]", "<image>", "<video>"],
]
# Real vocabularies cannot be had offline, so each piece of a timestamp's text stands for one token.
# Qwen's pattern is its own tokenizer's. The others' are what their towers' files assume.
QWEN = hf.models.qwen2.tokenization_qwen2.PRETOKENIZE_REGEX
THREE_DIGITS = QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
CHARACTERS = r"\n\n|[\s\S]"


def tokenizer(pattern=CHARACTERS):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<unk>": 0}, unk_token="<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    made = hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", extra_special_tokens=NAMED)
    made.add_tokens(MARKS, special_tokens=True)
    return made


def edges(least, most):
    return {"shortest_edge": least, "longest_edge": most}


def square(side):
    return {"height": side, "width": side}


def qwen2_vl(least=3136, most=12845056, frames=768):
    return hf.Qwen2VLProcessor(
        image_processor=hf.Qwen2VLImageProcessor(size=edges(least, most)),
        video_processor=hf.Qwen2VLVideoProcessor(size=edges(least, most), max_frames=frames),
        tokenizer=tokenizer(),
    )


def qwen3_vl(most=16777216, most_in_clip=25165824):
    return hf.Qwen3VLProcessor(
        image_processor=hf.Qwen2VLImageProcessor(size=edges(65536, most), patch_size=16),
        video_processor=hf.Qwen3VLVideoProcessor(size=edges(4096, most_in_clip)),
        tokenizer=tokenizer(QWEN),
    )


def gemma3():
    return hf.Gemma3Processor(hf.Gemma3ImageProcessor(size=square(896)), tokenizer())


def gemma4(most=280):
    return hf.Gemma4Processor(
        feature_extractor=hf.Gemma4AudioFeatureExtractor(),
        image_processor=hf.Gemma4ImageProcessor(max_soft_tokens=most),
        video_processor=hf.Gemma4VideoProcessor(),
        tokenizer=tokenizer(),
    )


def llama4(tiles=16):
    return hf.Llama4Processor(hf.Llama4ImageProcessor(max_patches=tiles), tokenizer())


CLIP_336 = {"size": {"shortest_edge": 336}, "crop_size": square(336)}
LESS_CLASS = {"patch_size": 14, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}


def llava():
    return hf.LlavaProcessor(hf.CLIPImageProcessor(**CLIP_336), tokenizer(), **LESS_CLASS)


def llava_next():
    return hf.LlavaNextProcessor(hf.LlavaNextImageProcessor(**CLIP_336), tokenizer(), **LESS_CLASS)


def llava_onevision():
    return hf.LlavaOnevisionProcessor(
        image_processor=hf.LlavaOnevisionImageProcessor(),
        video_processor=hf.LlavaOnevisionVideoProcessor(),
        tokenizer=tokenizer(),
        num_image_tokens=729,
        vision_feature_select_strategy="full",
    )


def mistral3(side=1540):
    images = hf.PixtralImageProcessor(size={"longest_edge": side}, patch_size=square(14))
    return hf.PixtralProcessor(images, tokenizer(), patch_size=14, spatial_merge_size=2)


def internvl(tiles=12):
    return hf.InternVLProcessor(
        image_processor=hf.GotOcr2ImageProcessor(size=square(448), max_patches=tiles),
        video_processor=hf.InternVLVideoProcessor(),
        tokenizer=tokenizer(),
    )


def cohere2_vision():
    return hf.Cohere2VisionProcessor(hf.Cohere2VisionImageProcessor(), tokenizer())


def with_defaults(prefix, **image_settings):
    return getattr(hf, f"{prefix}Processor")(
        image_processor=getattr(hf, f"{prefix}ImageProcessor")(**image_settings),
        video_processor=getattr(hf, f"{prefix}VideoProcessor")(),
        tokenizer=tokenizer(THREE_DIGITS),
    )


# Each function's defaults are the published checkpoint's settings.
PROCESSORS = {
    "qwen2_vl": qwen2_vl,
    "qwen3_vl": qwen3_vl,
    "gemma3": gemma3,
    "gemma4": gemma4,
    "llama4": llama4,
    "llava": llava,
    "llava_next": llava_next,
    "llava_onevision": llava_onevision,
    "mistral3": mistral3,
    "internvl": internvl,
    "cohere2_vision": cohere2_vision,
    "cosmos3_edge": lambda: with_defaults("Cosmos3Edge"),
    "hy_v4_vl": lambda: with_defaults("HYV4VL"),
    "paddleocr_vl": lambda: hf.PaddleOCRVLProcessor(hf.PaddleOCRVLImageProcessor(), tokenizer()),
    "glm4v": lambda most=9633792: with_defaults("Glm4v", size=edges(12544, most)),
    "glm5_next": lambda most=8000: with_defaults("Glm5Next", max_image_tokens=most),
    "kimi_k25": lambda most=16384: with_defaults("Kimi_K25", max_patches=most),
    "minimax_m3_vl": lambda: with_defaults("MiniMaxM3VL"),
    "muse_glimmer": lambda most=4096: with_defaults("MuseGlimmer", max_image_tokens=most),
}
VISION_CONFIGS = {
    "gemma3": {"image_size": 896, "patch_size": 14},
    "gemma4": {},
    "llama4": {"image_size": 336},
}
CLIP_OPTIONS = {"minimax_m3_vl": {"do_resize": True, "num_frames": None}}
# Processors that do not read pixels' values run on the meta device, where nothing is computed.
ON_CPU = {
    "cohere2_vision",
    "llama4",
    "llava",
    "gemma3",
    "gemma4",
    "llava_next",
    "llava_onevision",
    "mistral3",
    "internvl",
}


def counted(folder, model_type, asked):
    settings = {"vision_config": VISION_CONFIGS[model_type]} if model_type in VISION_CONFIGS else {}
    hf.AutoConfig.for_model(model_type, **settings).to_json_file(folder / "config.json")
    found = json.loads(probe("images", folder, 4096, data=json.dumps(asked).encode()))
    assert found["assumptions"] == []
    return found["sizes"]


def seeded_sizes(seed, count, longest):
    draw = random.Random(seed)
    return [
        [round(math.exp(draw.uniform(math.log(28), math.log(longest)))) for _ in "wh"] for _ in range(count)
    ]


def blank(model_type, *shape):
    return torch.zeros(shape, dtype=torch.uint8, device="cpu" if model_type in ON_CPU else "meta")


def patches_in(model_type, output, kind):
    """The patches that the processor hands to the tower, without a class token or padding."""
    if f"{kind}_grid_thw" in output:
        return int(output[f"{kind}_grid_thw"].prod(-1).sum())
    if model_type == "gemma4":
        return int((output[f"{kind}_position_ids"][..., 0] >= 0).sum())
    tiles = output["pixel_values" if kind == "image" else "pixel_values_videos"]
    patch = 16 if model_type == "cohere2_vision" else 14
    return sum(
        math.prod(each.shape[:-3]) * (each.shape[-2] // patch) * (each.shape[-1] // patch) for each in tiles
    )


def check(model_type, asked, ours, kind, output):
    tokens, patches, pieces = ours
    if model_type in ("llama4", "llava", "llava_next", "internvl"):
        patches -= pieces
    assert (tokens, patches) == (len(output["input_ids"][0]), patches_in(model_type, output, kind)), asked


def placeholder(model_type, processor, kind):
    if model_type == "minimax_m3_vl":
        return f"]<]{kind}[>["
    return getattr(processor, "fake_image_token" if model_type == "llama4" else f"{kind}_token")


def is_tie(model_type, width, height):
    """Between grids that are equally good, this processor's choice follows the order of a Python set."""
    rows, columns = ({math.floor(side / 28), math.ceil(side / 28)} for side in (height, width))
    errors = sorted(abs(down / across - height / width) for down in rows for across in columns)
    return model_type == "muse_glimmer" and errors[1:2] == errors[:1]


def check_images(folder, model_type, processor, sizes):
    text = placeholder(model_type, processor, "image")
    for (width, height), ours in zip(sizes, counted(folder, model_type, sizes), strict=True):
        if is_tie(model_type, width, height):
            continue
        images = [blank(model_type, 3, height, width)]
        if isinstance(ours, str):
            with pytest.raises(ValueError, match="aspect ratio"):
                processor(images=images, text=text)
        else:
            check(model_type, (width, height), ours, "image", processor(images=images, text=[text]))


def check_clips(folder, model_type, processor, clips):
    text = placeholder(model_type, processor, "video")
    for asked, ours in zip(clips, counted(folder, model_type, clips), strict=True):
        width, height, seconds, rate = asked
        if is_tie(model_type, width, height):
            continue
        frames = round(seconds * RECORDED_RATE)
        output = processor(
            videos=[blank(model_type, frames, 3, height, width)],
            text=[text],
            video_metadata=[VideoMetadata(total_num_frames=frames, fps=RECORDED_RATE, duration=seconds)],
            do_sample_frames=True,
            return_metadata=True,
            fps=None if model_type == "gemma4" else rate,  # it takes a count of frames, and no rate
            **CLIP_OPTIONS.get(model_type, {}),
        )
        check(model_type, asked, ours, "video", output)


def seeded_clips(seed, count, longest_side, longest):
    draw = random.Random(seed)
    return [
        [
            max(width, 40),
            max(height, 40),
            round(math.exp(draw.uniform(0.2, math.log(longest))), 1),
            draw.choice([1, 2, 4]),
        ]
        for width, height in seeded_sizes(seed, count, longest_side)
    ]


USUAL = [[1024, 768], [1920, 1080], [640, 480], [768, 1024], [336, 336], [672, 672], [4032, 3024], [28, 5700]]


@pytest.mark.parametrize("model_type", PROCESSORS)
def test_images_come_to_the_processors_tokens(tmp_path, model_type):
    drawn = (
        seeded_sizes(model_type, 30, 3000) if model_type in ON_CPU else seeded_sizes(model_type, 100, 9000)
    )
    check_images(tmp_path, model_type, PROCESSORS[model_type](), USUAL + drawn)


@pytest.mark.parametrize(
    "model_type",
    [
        "qwen2_vl",
        "qwen3_vl",
        "glm4v",
        "glm5_next",
        "kimi_k25",
        "minimax_m3_vl",
        "muse_glimmer",
        "gemma4",
        "llava_onevision",
    ],
)
def test_clips_come_to_the_processors_tokens(tmp_path, model_type):
    if model_type in ON_CPU:
        clips = seeded_clips(model_type, 5, 200, 12)
    else:
        count, longest = (40, 600) if model_type == "qwen3_vl" else (12, 100)
        clips = [[1280, 720, 30, 2], [60, 40, 1200, 2], *seeded_clips(model_type, count, 2000, longest)]
    check_clips(tmp_path, model_type, PROCESSORS[model_type](), clips)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("qwen2_vl", {"least": 200704, "most": 1003520, "frames": 16}),
        ("qwen3_vl", {"most": 1 << 20, "most_in_clip": 1 << 22}),
        ("gemma4", {"most": 1120}),
        ("llama4", {"tiles": 6}),
        ("mistral3", {"side": 700}),
        ("internvl", {"tiles": 4}),
        ("glm4v", {"most": 1 << 20}),
        ("glm5_next", {"most": 500}),
        ("kimi_k25", {"most": 1000}),
        ("muse_glimmer", {"most": 300}),
    ],
)
def test_a_processors_saved_files_replace_the_published_limits(tmp_path, model_type, settings):
    processor = PROCESSORS[model_type](**settings)
    processor.save_pretrained(tmp_path)
    check_images(tmp_path, model_type, processor, USUAL[:4] + seeded_sizes(1, 6, 3000))
    if "qwen" in model_type:
        check_clips(tmp_path, model_type, processor, seeded_clips(1, 6, 2000, 100))
