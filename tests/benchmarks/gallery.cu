// The algorithms of docs/examples/gallery.py, written plainly in CUDA C++, for kernels.py to time them against.

constexpr unsigned all_lanes = 0xffffffffu;
constexpr int BLOCK = 256, SQUARE = 32, TILE = 16;

extern "C" __global__ void add_kernel(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}

extern "C" __global__ void map_kernel(const float* x, float* out, float slope, float intercept, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = slope * x[i] + intercept;
}

extern "C" __global__ void sum_kernel(const float* x, float* sums, int n) {
    __shared__ float of_warps[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float total = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) total += x[i];
    for (int distance = 16; distance > 0; distance /= 2) total += __shfl_down_sync(all_lanes, total, distance);
    if (lane == 0) of_warps[warp] = total;
    __syncthreads();
    if (warp == 0) {
        total = lane < blockDim.x / 32 ? of_warps[lane] : 0;
        for (int distance = 16; distance > 0; distance /= 2) total += __shfl_down_sync(all_lanes, total, distance);
        if (lane == 0) sums[blockIdx.x] = total;
    }
}

extern "C" __global__ void scan_kernel(const int* x, int* out, int* totals, int n) {
    __shared__ int of_warps[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int total = i < n ? x[i] : 0;
    for (int distance = 1; distance < 32; distance *= 2) {
        int before = __shfl_up_sync(all_lanes, total, distance);
        if (lane >= distance) total += before;
    }
    if (lane == 31) of_warps[warp] = total;
    __syncthreads();
    for (int earlier = 0; earlier < warp; ++earlier) total += of_warps[earlier];
    if (i < n) out[i] = total;
    if (threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = total;
}

extern "C" __global__ void offset_kernel(int* out, const int* totals, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (blockIdx.x > 0 && i < n) out[i] += totals[blockIdx.x - 1];
}

extern "C" __global__ void histogram_kernel(const unsigned char* pixels, int* counts, int n) {
    __shared__ int own[256];
    for (int level = threadIdx.x; level < 256; level += blockDim.x) own[level] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[pixels[i]], 1);
    __syncthreads();
    for (int level = threadIdx.x; level < 256; level += blockDim.x) atomicAdd(&counts[level], own[level]);
}

extern "C" __global__ void transpose_kernel(const float* a, float* out, int rows, int columns) {
    __shared__ float square[SQUARE][SQUARE + 1];
    int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * SQUARE, top = blockIdx.y * SQUARE;
    for (int k = 0; k < SQUARE; k += 8)
        if (top + y + k < rows && left + x < columns) square[y + k][x] = a[(top + y + k) * columns + left + x];
    __syncthreads();
    for (int k = 0; k < SQUARE; k += 8)
        if (left + y + k < columns && top + x < rows) out[(left + y + k) * rows + top + x] = square[x][y + k];
}

extern "C" __global__ void matmul_kernel(const float* a, const float* b, float* out, int rows, int depth, int columns) {
    __shared__ float of_a[TILE][TILE], of_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int column = blockIdx.x * blockDim.x + x, row = blockIdx.y * blockDim.y + y;
    float total = 0;
    for (int start = 0; start < depth; start += TILE) {
        of_a[y][x] = row < rows && start + x < depth ? a[row * depth + start + x] : 0;
        of_b[y][x] = start + y < depth && column < columns ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; ++k) total += of_a[y][k] * of_b[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) out[row * columns + column] = total;
}

extern "C" __global__ void gravity_kernel(const float* bodies, float* accelerations, float softening, int count) {
    __shared__ float others[BLOCK][4];
    int i = blockIdx.x * blockDim.x + threadIdx.x, thread = threadIdx.x;
    const float* own = bodies + 4 * min(i, count - 1);
    float x = own[0], y = own[1], z = own[2], ax = 0, ay = 0, az = 0;
    for (int start = 0; start < count; start += BLOCK) {
        for (int field = 0; field < 4; ++field)
            others[thread][field] = start + thread < count ? bodies[4 * (start + thread) + field] : 0;
        __syncthreads();
        for (int k = 0; k < BLOCK; ++k) {
            float dx = others[k][0] - x, dy = others[k][1] - y, dz = others[k][2] - z;
            float squared = dx * dx + dy * dy + dz * dz + softening;
            float pull = others[k][3] / (squared * sqrtf(squared));
            ax += pull * dx, ay += pull * dy, az += pull * dz;
        }
        __syncthreads();
    }
    if (i < count) accelerations[3 * i] = ax, accelerations[3 * i + 1] = ay, accelerations[3 * i + 2] = az;
}

__device__ int escape_time(float real, float imaginary, int limit) {
    float x = real * 0, y = x;
    for (int count = 0; count < limit; ++count) {
        if (x * x + y * y > 4) return count;
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
    }
    return limit;
}

extern "C" __global__ void mandelbrot_kernel(const float* reals, const float* imaginaries, int* counts, int limit,
                                             int rows, int columns) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && column < columns)
        counts[row * columns + column] = escape_time(reals[column], imaginaries[row], limit);
}
