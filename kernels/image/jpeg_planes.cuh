// Turns the decoded components of a batch of JPEG files into pixels: upsampling, colour, orientation and crop.
//
// The integer arithmetic gives the bits that libjpeg-turbo and Pillow do, so a result differs from theirs only by how
// the inverse DCT was rounded. nvJPEG's own conversion varies with its back end, and knows less of CMYK.
#pragma once

namespace jpeg {

enum Colours { grey, ycc, rgb, cmyk, ycck };

constexpr int tile_width = 32, tile_height = 32, threads = 256;

struct Plane {
    long long start;  // in the job's planes
    int pitch, height, width;
    int down, across;  // the image's pixels to each sample
    int unused;
};

struct Picture {
    long long start;  // in the job's output
    int first_tile, colours;
    int height, width, channels, keeps_inks;
    int planar, swapped;
    int row, row_step, column, column_step;  // where the first pixel is stored, and which way the next lie
    Plane planes[4];
};

struct Job {
    unsigned char* out;
    const unsigned char* planes;
    const Picture* pictures;
    long long count;
};

__device__ __forceinline__ int clamp(int value, int last) { return value < 0 ? 0 : value > last ? last : value; }

// Halved sides are interpolated, 3:1 between the two nearest samples, with rounding that alternates. Others repeat.
__device__ __forceinline__ int sample(const unsigned char* planes, const Plane& plane, int y, int x) {
    const unsigned char* samples = planes + plane.start;
    const auto row = [&](int index) { return samples + (long long)index * plane.pitch; };
    const int down = plane.down, across = plane.across;
    if (down == 1 && across == 1) return row(y)[x];
    if (down > 2 || across > 2 || (across == 2 && plane.width <= 2)) return row(y / down)[x / across];
    const int near = x >> 1, far = clamp(near + (x & 1) * 2 - 1, plane.width - 1);
    if (down == 1) return (3 * row(y)[near] + row(y)[far] + 1 + (x & 1)) >> 2;
    const unsigned char *own = row(y >> 1), *other = row(clamp((y >> 1) + (y & 1) * 2 - 1, plane.height - 1));
    if (across == 1) return (3 * own[x] + other[x] + 1 + (y & 1)) >> 2;
    return (9 * own[near] + 3 * (other[near] + own[far]) + other[far] + 8 - (x & 1)) >> 4;
}

// A product of two bytes over 255, to the nearest.
__device__ __forceinline__ int scaled(int a, int b) {
    const int product = a * b + 128;
    return (product + (product >> 8)) >> 8;
}

__device__ __forceinline__ void pixel(const Job& job, const Picture& picture, int y, int x, int (&value)[4]) {
    const int colours = picture.colours;
    int a = sample(job.planes, picture.planes[0], y, x), b = a, c = a, last = 255;
    if (colours != grey) {
        b = sample(job.planes, picture.planes[1], y, x);
        c = sample(job.planes, picture.planes[2], y, x);
    }
    if (colours == ycc || colours == ycck) {
        const int luma = a, blue = b - 128, red = c - 128;  // JFIF's factors, in 65536ths
        a = clamp(luma + ((91881 * red + 32768) >> 16), 255);
        b = clamp(luma + ((32768 - 22554 * blue - 46802 * red) >> 16), 255);
        c = clamp(luma + ((116130 * blue + 32768) >> 16), 255);
    }
    if (colours >= cmyk) {
        // Adobe stores inks inverted. YCCK inverts three of them again.
        const int white = sample(job.planes, picture.planes[3], y, x);
        if (colours == cmyk) a = 255 - a, b = 255 - b, c = 255 - c;
        if (picture.keeps_inks) last = 255 - white;
        else a = white - scaled(a, white), b = white - scaled(b, white), c = white - scaled(c, white);
    }
    if (picture.channels == 1) a = (19595 * a + 38470 * b + 7471 * c + 32768) >> 16;
    value[0] = a, value[1] = b, value[2] = c, value[3] = last;
}

// A block makes a square of one picture, so that it reads few rows whichever way the picture is turned.
__device__ __forceinline__ void assemble(const Job& job) {
    __shared__ Picture picture;
    if (threadIdx.x < sizeof(Picture) / sizeof(int)) {
        int low = 0, high = int(job.count);
        while (high - low > 1) {
            const int middle = (low + high) / 2;
            (job.pictures[middle].first_tile <= int(blockIdx.x) ? low : high) = middle;
        }
        reinterpret_cast<int*>(&picture)[threadIdx.x] = reinterpret_cast<const int*>(job.pictures + low)[threadIdx.x];
    }
    __syncthreads();
    const int tile = blockIdx.x - picture.first_tile, tiles_across = (picture.width + tile_width - 1) / tile_width;
    const int top = tile / tiles_across * tile_height, x = tile % tiles_across * tile_width + threadIdx.x % tile_width;
    if (x >= picture.width) return;
    const long long apart = picture.planar ? (long long)picture.height * picture.width : 1;
    for (int y = top + threadIdx.x / tile_width; y < top + tile_height && y < picture.height; y += threads / tile_width) {
        const int down = picture.swapped ? x : y, across = picture.swapped ? y : x;
        int value[4];
        pixel(job, picture, picture.row + down * picture.row_step, picture.column + across * picture.column_step, value);
        const long long place = (long long)y * picture.width + x;
        unsigned char* out = job.out + picture.start + (picture.planar ? place : place * picture.channels);
#pragma unroll
        for (int channel = 0; channel < 4; ++channel)
            if (channel < picture.channels) out[channel * apart] = (unsigned char)value[channel];
    }
}

}  // namespace jpeg
