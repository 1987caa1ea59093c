// Frames of `SAMPLE` as the reference programs write them, so that `npm test` needs neither.
export const SAMPLE: Uint8Array = new TextEncoder().encode(
  Array.from(
    { length: 40 },
    (_, at) => `{"order":${(at * 7919) % 1009},"state":"${at % 3 ? 'paid' : 'shipped'}"}`,
  ).join('\n'),
);

/** `zstd -19` */
export const ZSTD_FRAME: Uint8Array = Buffer.from(
  'KLUv/QRorQQAEogWE6AbG6GkW+0MADuSklty5fKrq/NXst1eGjdRidZldIimzNdqlTnvhU/TL1ndLc3Hu+qaaeGdqp17b61t30M8' +
    'OkIoiQo8QWEoCnIwwRAYDdEwgUBDsBjFkgROKagRMHR9/zeALTcR7DCEhnAjbDUDfZylZ5k9cXxQWIoR3HuHg3dKHYKKH+eb6ZIE' +
    '2GtskAZgVwGj3xeP',
  'base64',
);

/** `lz4 -9 -BX` */
export const LZ4_FRAME: Uint8Array = Buffer.from(
  'BCJNGHRAvR0BAAD1D3sib3JkZXIiOjAsInN0YXRlIjoic2hpcHBlZCJ9Ch4ANjg1NiAAOXBhaR0APzcwMx0ABy81NVoACz8zOTc9' +
    'AAc/MjQ0HQAHLzkxWQAKLzk0WQAILzc5WQAILzY0WgALPzQ4OD0ABz8zMzUdAAc/MTgyWgAKLzI5PAAHLzg4WQAILzczWQALLzU3' +
    'WgAILzQy3QEIPzI3M1oACj8xMjCjAQgfN1oACC84MloACy82N1oACC81Md4BCD8zNjRnAQsvMTFaAAgfOHMCCQ9ZAAsvNzZZAAgv' +
    'NjBaAAg/NDU1JwMLLzAyVwIIHzTeAQhPMTAwNdwDDA9bAAgvNjlbAAg/NTQ23AMMHzPcAwkP3wEIFzjeAZBzaGlwcGVkIn00zWGE' +
    'AAAAAGKXXag=',
  'base64',
);
