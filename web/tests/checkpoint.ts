import { mkdirSync, writeFileSync } from "node:fs";

const WIDTH = 128;
const LAYERS = 4;
// Printable ASCII stands for itself in a byte-level vocabulary, and the other bytes follow U+00FF in order.
const printable = (byte: number) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);

function tokenizer() {
  let next = 256;
  const letters = Array.from({ length: 256 }, (_, byte) => String.fromCharCode(printable(byte) ? byte : next++));
  const bytes = { type: "ByteLevel", add_prefix_space: false, use_regex: true };
  const vocab = Object.fromEntries(letters.map((letter, id) => [letter, id]));
  return { added_tokens: [], pre_tokenizer: bytes, decoder: bytes, model: { type: "BPE", vocab, merges: [] } };
}

function safetensors() {
  const shapes: Record<string, number[]> = { "model.embed_tokens": [256, WIDTH], "model.norm": [WIDTH] };
  for (let layer = 0; layer < LAYERS; ++layer) {
    for (const norm of ["input", "post_attention"]) shapes[`model.layers.${layer}.${norm}_layernorm`] = [WIDTH];
    for (const part of ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"])
      shapes[`model.layers.${layer}.${part}_proj`] = [WIDTH, WIDTH];
  }
  const header: Record<string, unknown> = {};
  const values: number[] = [];
  for (const [name, shape] of Object.entries(shapes)) {
    const start = 4 * values.length;
    for (let at = shape.reduce((a, b) => a * b); at > 0; --at)
      values.push(shape.length === 1 ? 1 : 0.2 * Math.sin(values.length ** 2));
    header[`${name}.weight`] = { dtype: "F32", shape, data_offsets: [start, 4 * values.length] };
  }
  const text = JSON.stringify(header);
  const padded = Buffer.from(text.padEnd(8 * Math.ceil(text.length / 8)));
  const length = new BigUint64Array([BigInt(padded.length)]);
  return Buffer.concat([Buffer.from(length.buffer), padded, Buffer.from(new Float32Array(values).buffer)]);
}

// A small Llama with arbitrary weights, so that `precision` needs no download.
export function writeCheckpoint(folder: string) {
  const config = {
    architectures: ["LlamaForCausalLM"],
    model_type: "llama",
    hidden_size: WIDTH,
    intermediate_size: WIDTH,
    num_hidden_layers: LAYERS,
    num_attention_heads: 2,
    num_key_value_heads: 2,
    vocab_size: 256,
    max_position_embeddings: 1024,
    tie_word_embeddings: true,
  };
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/config.json`, JSON.stringify(config));
  writeFileSync(`${folder}/tokenizer.json`, JSON.stringify(tokenizer()));
  writeFileSync(`${folder}/model.safetensors`, safetensors());
  return folder;
}
