// Undo packing.py.

const ARRAYS = { uint8: Uint8Array, int8: Int8Array, int32: Int32Array, float64: Float64Array };

async function decompress(id) {
  const letters = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream);
}

async function unpackData() {
  const planes = new Uint8Array(await (await decompress("arrays")).arrayBuffer());
  return JSON.parse(await (await decompress("data")).text(), (_, value) => {
    if (!value?.array) return value;
    const { start, length } = value;
    const array = new ARRAYS[value.array](length);
    const [bytes, size] = [new Uint8Array(array.buffer), array.BYTES_PER_ELEMENT];
    for (let byte = 0; byte < size; byte++) {
      for (let i = 0; i < length; i++) bytes[i * size + byte] = planes[start + byte * length + i];
    }
    return array;
  });
}

async function unpackPlotly() {
  const script = document.createElement("script");
  script.textContent = await (await decompress("plotly")).text();
  document.head.append(script);
}
