// The workload avgpool at the speed of the memory, for common windows.
//
// Rows of the whole tensor are aligned, so a thread moves a 16-byte chunk of each row of its strip
// straight between memory and registers. Pooled rows are not, but those of a block's strips lie end
// to end, even across planes. They pass through shared memory, and move as one run of aligned chunks.
#include "avgpool.h"
#include "vector.h"

extern SHARED __attribute__((aligned(128))) u8 staging[];

namespace pooling {

constexpr u32 poolChunk = 16;
constexpr u32 poolLine = 128;
using Chunk = Vector<poolChunk / 4>;

template <class T>
DEVICE T& staged(u32 offset) {
  return *reinterpret_cast<T*>(staging + offset);
}

template <class T>
DEVICE T wholeChunks(T bytes) {
  return (bytes + poolChunk - 1) / poolChunk * poolChunk;
}

// Span is the bytes of the pooled tensor that a block stages. Its offsets hold both in
// shared memory and from origin, which begins a line of the caches.
struct Span {
  u64 origin;
  // Whole chunks go from body up to tail.
  u32 begin, body, tail, end;

  DEVICE Span(u64 from, u64 to) : origin(from / poolLine * poolLine), begin(from - origin), end(to - origin) {
    body = lesser(wholeChunks(begin), end);
    tail = end - lesser(end % poolChunk, end - body);
  }

  // edge calls visit with the offset of this thread's element outside the whole chunks, if it has one.
  template <class Visit>
  DEVICE void edge(u32 size, Visit visit) const {
    u32 offset = begin + threadIndex() * size;
    if (offset >= body) offset += tail - body;
    if (offset < end) visit(offset);
  }
};

template <class Element, int Window, int Stride, int Rows>
struct Strips {
  using Bits = typename Element::Bits;
  static constexpr u32 size = sizeof(Bits);
  // A thread has Rows of so many columns, in which the windows of pooledRows by pooledColumns begin.
  static constexpr int columns = poolChunk / size, pooledColumns = columns / Stride, pooledRows = Rows / Stride;
  // Those end overlap rows and columns further on, and so many earlier windows reach in.
  static constexpr int overlap = Window - Stride, earlier = (Window - 1) / Stride;
  // A unit is the most pooled elements that are aligned in every row, which is earlier short of whole chunks.
  static constexpr int unit = earlier ? earlier : pooledColumns;
  using Unit = Vector<unit / Element::inWord>;
  static_assert(overlap >= 0 && overlap % Element::inWord == 0 && Rows % Stride == 0);
  static_assert(columns % Stride == 0 && pooledColumns % unit == 0 && unit % Element::inWord == 0);

  // Strip is where one begins, by its pooled row.
  struct Strip {
    u32 plane, row;
  };

  const AvgPoolParams& p;
  Strip first, mine, last;
  u32 chunk;
  // A thread that the block has no strip for goes through the motions of the last, and stores nothing.
  bool spare;

  DEVICE Strips(const AvgPoolParams& p) : p(p) {
    u32 begin = blockIndex() * p.blockStrips, end = lesser(begin + p.blockStrips, u32(p.planes) * p.down.value);
    u32 local = p.across.divide(threadIndex());
    chunk = threadIndex() - local * p.across.value;
    spare = begin + local >= end;
    first = strip(begin), mine = strip(lesser(begin + local, end - 1)), last = strip(end - 1);
  }

  DEVICE Strip strip(u32 number) const {
    u32 plane = p.down.divide(number);
    return {plane, (number - plane * p.down.value) * pooledRows};
  }

  // These give offsets in the tensors: of the thread's first chunk, of a pooled row, and of the end of the block's.
  DEVICE u64 myChunk() const { return (u64(mine.plane) * p.height + mine.row * Stride) * (p.width * size) + chunk * poolChunk; }
  DEVICE u64 pooledRow(u32 plane, u32 row) const { return (u64(plane) * p.pooledH + row) * (p.pooledW * size); }
  DEVICE u64 pooledEnd() const { return pooledRow(last.plane, lesser(last.row + pooledRows, p.pooledH)); }

  // sum adds those of Count terms for which counts holds. Unlike 0, -0 costs no addition.
  template <int Count, class Counts, class Term>
  static DEVICE float sum(Counts counts, Term term) {
    float total = -0.0f;
#pragma unroll
    for (int i = 0; i < Count; i++)
      if (counts(i)) total += term(i);
    return total;
  }

  // covers reports whether a window takes in a row or column, both counted from the same place.
  static DEVICE bool covers(int window, int place) { return window * Stride <= place && place < window * Stride + Window; }

  template <class Words>
  static DEVICE Words pack(const float* values) {
    Words packed;
#pragma unroll
    for (u32 w = 0; w < sizeof(Words) / 4; w++) packed.word[w] = Element::word(values, w);
    return packed;
  }

  static constexpr int readRows = Rows + overlap, chunkWords = poolChunk / 4, overlapWords = overlap / Element::inWord;

  // read fetches all that the thread's windows cover, and issues every load before it uses one. The columns past
  // its chunk come from the next lane, if there is one. Those past the plane's edge go into no output.
  DEVICE void read(u32 (&words)[readRows][chunkWords + overlapWords]) const {
    u64 top = p.input + myChunk();
    u32 lastRow = p.height - 1 - mine.row * Stride;
    bool alone = threadIndex() % warpThreads == warpThreads - 1 && chunk + 1 < p.across.value;
    Chunk own[readRows];
    Vector<overlapWords ? overlapWords : 1> past[readRows] = {};
#pragma unroll
    for (u32 y = 0; y < readRows; y++) {
      u64 address = top + lesser(y, lastRow) * (p.width * size);
      load(own[y], address);
      if (overlap > 0 && alone) load(past[y], address + poolChunk);
    }
#pragma unroll
    for (int y = 0; y < readRows; y++) {
#pragma unroll
      for (int w = 0; w < chunkWords; w++) words[y][w] = own[y].word[w];
#pragma unroll
      for (int w = 0; w < overlapWords; w++) {
        u32 next = __nvvm_shfl_sync_down_i32(allLanes, own[y].word[w], 1, warpThreads - 1);
        words[y][chunkWords + w] = alone ? past[y].word[w] : next;
      }
    }
  }

  DEVICE void forward() const {
    u32 words[readRows][chunkWords + overlapWords];
    read(words);

    Span span(pooledRow(first.plane, first.row), pooledEnd());
    u32 column = chunk * pooledColumns, offset = pooledRow(mine.plane, mine.row) - span.origin + column * size;
    u32 rows = spare ? 0 : p.pooledH - mine.row;
    // What lies outside the plane goes to a chunk of the thread's own. Behind a branch, ptxas would delay its loads.
    u32 bin = wholeChunks(span.end) + threadIndex() * poolChunk;
#pragma unroll
    for (int y = 0; y < pooledRows; y++, offset += p.pooledW * size) {
      float down[columns + overlap], means[pooledColumns];
#pragma unroll
      for (int x = 0; x < columns + overlap; x++)
        down[x] = sum<readRows>([&](int i) { return covers(y, i); }, [&](int i) { return Element::element(words[i], x); });
#pragma unroll
      for (int x = 0; x < pooledColumns; x++)
        means[x] = p.scale * sum<columns + overlap>([&](int i) { return covers(x, i); }, [&](int i) { return down[i]; });
#pragma unroll
      for (int x = 0; x < pooledColumns; x += unit) {
        bool inside = u32(y) < rows && (x + earlier < pooledColumns || column + x < p.pooledW);
        staged<Unit>((inside ? offset : bin) + x * size) = pack<Unit>(means + x);
      }
    }
    __syncthreads();

    u64 output = p.output + span.origin;
#pragma nounroll
    for (u32 o = threadIndex() * poolChunk; o < span.tail; o += blockThreads() * poolChunk)
      if (o >= span.body) store(output + o, Chunk(staged<Chunk>(o)));
    span.edge(size, [&](u32 o) { *at<Bits>(output + o) = staged<Bits>(o); });
  }

  // stage brings in the pooled rows whose windows reach the block's strips.
  DEVICE Span stage() const {
    // Widened to whole chunks, the span has an edge only where the tensor ends.
    u64 from = pooledRow(first.plane, first.row - lesser<u32>(first.row, earlier)) / poolChunk * poolChunk;
    Span span(from, lesser(wholeChunks(pooledEnd()), pooledRow(p.planes, 0)));
    u64 input = p.input + span.origin;
    u32 stride = blockThreads() * poolChunk;
    // One batch is nearly always enough.
    constexpr int depth = (pooledRows + earlier + Stride - 1) / Stride;
#pragma nounroll
    for (u32 o = span.body + threadIndex() * poolChunk; o < span.tail; o += depth * stride) {
      // Loads past the end repeat the last. With a condition on each, ptxas would issue only half at a time.
      Chunk batch[depth];
#pragma unroll
      for (int i = 0; i < depth; i++) load(batch[i], input + lesser(o + i * stride, span.tail - poolChunk));
#pragma unroll
      for (int i = 0; i < depth; i++)
        if (o + i * stride < span.tail) staged<Chunk>(o + i * stride) = batch[i];
    }
    span.edge(size, [&](u32 o) { staged<Bits>(o) = *at<const Bits>(input + o); });
    __syncthreads();
    return span;
  }

  DEVICE void backward() const {
    Span span = stage();
    if (spare) return;

    // Rows and columns before the plane's first wrap around, and so count as past its last.
    constexpr int windowsDown = earlier + pooledRows, windowsAcross = earlier + pooledColumns, lead = earlier * Stride;
    u32 row = mine.row - earlier, column = chunk * pooledColumns - earlier;
    u32 offset = pooledRow(mine.plane, 0) - span.origin + (row * p.pooledW + column) * size;
    u64 top = p.output + myChunk();
    u32 rows = p.height - mine.row * Stride;
    float across[windowsDown][columns];
#pragma unroll
    for (int w = 0; w < windowsDown; w++, offset += p.pooledW * size) {
      float gradients[windowsAcross];
#pragma unroll
      for (int x = 0; x < windowsAcross; x += unit) {
        Unit words = {};
        bool inside = x >= earlier && x < pooledColumns;
        if (row + w < p.pooledH && (inside || column + x < p.pooledW)) words = staged<Unit>(offset + x * size);
#pragma unroll
        for (int i = 0; i < unit; i++) gradients[x + i] = Element::element(words.word, i);
      }
#pragma unroll
      for (int x = 0; x < columns; x++)
        across[w][x] = sum<windowsAcross>([&](int i) { return covers(i, lead + x); }, [&](int i) { return gradients[i]; });
      if (w < earlier) continue;

      // No later window reaches the rows at which this one begins.
#pragma unroll
      for (u32 y = w * Stride - lead; y < (w + 1) * Stride - lead; y++) {
        if (y >= rows) return;
        float values[columns];
#pragma unroll
        for (int x = 0; x < columns; x++)
          values[x] = p.scale * sum<windowsDown>([&](int i) { return covers(i, lead + y); }, [&](int i) { return across[i][x]; });
        store(top + y * (p.width * size), pack<Chunk>(values));
      }
    }
  }
};

}  // namespace pooling

// Short strips keep to 64 registers. Long ones may have all their loads in flight instead.
#define STRIPS(element, direction, window, stride, rows)                               \
  KERNEL(pooling::poolMostThreads, rows > 4 ? 1 : 2)                                   \
  avgpool_##element##_##direction##_k##window##_s##stride##_r##rows(AvgPoolParams p) { \
    pooling::Strips<pooling::element, window, stride, rows>(p).direction();            \
  }
#define WINDOW(window, stride, rows)          \
  STRIPS(f32, forward, window, stride, rows)  \
  STRIPS(f32, backward, window, stride, rows) \
  STRIPS(bf16, forward, window, stride, rows) \
  STRIPS(bf16, backward, window, stride, rows)

WINDOW(2, 2, 4)
WINDOW(2, 2, 8)
WINDOW(3, 1, 4)
WINDOW(3, 1, 8)
