// What threads do together: barriers, warps, and the log. baracuda/_backends/wgpu/render.py explains `paused`.

#once
var<private> paused: u32;
const ended = 1u;

var<private> thread_index: vec3<u32>;
var<private> block_index: vec3<u32>;
var<private> thread_rank: u32;

fn barrier() {
    storageBarrier();
    workgroupBarrier();
}

// Three counters take turns, so that one barrier a vote is enough: each is cleared two barriers after it was read.
var<workgroup> votes: array<atomic<u32>, 3>;
var<private> turn: u32;

// WGSL says that workgroup memory starts as zeros, but the wgpu package does not make it so.
fn begin_votes() {
    if thread_rank == 0u { atomicStore(&votes[0], 0u); }
    workgroupBarrier();
}

fn barrier_count(vote: bool) -> i32 {
    let own = turn;
    turn = select(own + 1u, 0u, own == 2u);
    if vote & (paused == 0u) { atomicAdd(&votes[own], 1u); }
    if thread_rank == 0u { atomicStore(&votes[turn], 0u); }
    barrier();
    return i32(atomicLoad(&votes[own]));
}

// A subgroup has anything from 4 to 128 threads, so warps of 32 talk through workgroup memory.
var<workgroup> lanes: array<atomic<u32>, (block_threads + 31u) / 32u * 32u>;

fn ballot(mask: u32, vote: bool) -> u32 {
    atomicStore(&lanes[thread_rank], 0u);
    workgroupBarrier();
    if vote & (paused == 0u) { atomicOr(&lanes[thread_rank & ~31u], 1u << (thread_rank & 31u)); }
    workgroupBarrier();
    let all_votes = atomicLoad(&lanes[thread_rank & ~31u]);
    workgroupBarrier();
    return all_votes & mask;
}

fn shuffle_u32(x: u32, lane: i32) -> u32 {
    atomicStore(&lanes[thread_rank], x);
    workgroupBarrier();
    let other = atomicLoad(&lanes[(thread_rank & ~31u) | (u32(lane) & 31u)]);
    workgroupBarrier();
    return select(x, other, u32(lane) < 32u);
}

fn shuffle_u64(x: u64, lane: i32) -> u64 { return join(shuffle_u32(u32(x), lane), shuffle_u32(u32(x >> 32u), lane)); }

#for T in bool i8 i16 u8 u16 i32 i64 f16 bf16 floats
fn shuffle_T(x: T, lane: i32) -> T { return decode_T(shuffle_U(encode_T(x), lane)); }

#for T in complexes
fn shuffle_T(z: T, lane: i32) -> T { return T(shuffle_R(z.x, lane), shuffle_R(z.y, lane)); }

#for T in bool i8 i16 u8 u16 integers f16 bf16 floats complexes
fn shuffle_up_T(x: T, distance: i32) -> T { return shuffle_T(x, i32(thread_rank & 31u) - distance); }
fn shuffle_down_T(x: T, distance: i32) -> T { return shuffle_T(x, i32(thread_rank & 31u) + distance); }
fn shuffle_xor_T(x: T, pattern: i32) -> T { return shuffle_T(x, i32(thread_rank & 31u) ^ pattern); }

// The log's layout is that of baracuda/lang/_log.py.
#once
@group(0) @binding(1) var<storage, read_write> journal: array<atomic<u32>>;
const journal_header = 16u;

// A kernel has many checks, and all calls are inlined, so a thread logs its failure only as it ends.
var<private> failed_site: u32;
var<private> failed_details: vec4<u32>;

fn fail(site: u32, first: vec2<u32>, second: vec2<u32>) {
    failed_site = select(failed_site, site, paused == 0u);
    failed_details = select(failed_details, vec4(first, second), paused == 0u);
    paused = max(paused, ended);
}

// Threads that wait for a failed one must hear of it at once, since it may not end until they have left their loop.
fn raise_alarm() { if failed_site != 0u { atomicStore(&journal[13], 1u); } }
fn alarm() -> u32 { return atomicLoad(&journal[13]); }

// Word 14 picks the one thread that is heard.
fn log_failure() {
    if failed_site == 0u || atomicExchange(&journal[14], 1u) != 0u { return; }
    atomicStore(&journal[0], failed_site);
    atomicStore(&journal[2], block_index.x);
    atomicStore(&journal[3], block_index.y);
    atomicStore(&journal[4], block_index.z);
    atomicStore(&journal[5], thread_index.x);
    atomicStore(&journal[6], thread_index.y);
    atomicStore(&journal[7], thread_index.z);
    atomicStore(&journal[8], failed_details.x);
    atomicStore(&journal[9], failed_details.y);
    atomicStore(&journal[10], failed_details.z);
    atomicStore(&journal[11], failed_details.w);
}

fn detail_i32(x: i32) -> vec2<u32> { return vec2(u32(x), u32(x >> 31u)); }
fn detail_i64(x: i64) -> vec2<u32> { return vec2(u32(x), u32(x >> 32u)); }

var<private> cursor: u32;

// Return whether there is room for a message of this many words.
fn begin_message(words: u32) -> bool {
    if paused != 0u || atomicLoad(&journal[1]) > arrayLength(&journal) { return false; }
    cursor = journal_header + atomicAdd(&journal[1], words);
    return cursor + words <= arrayLength(&journal);
}

fn append_u32(word: u32) {
    atomicStore(&journal[cursor], word);
    cursor++;
}

fn append_u64(words: u64) {
    append_u32(u32(words));
    append_u32(u32(words >> 32u));
}

#for T in bool i8 i16 u8 u16 i32 i64 f16 bf16 floats
fn append_T(x: T) { append_U(encode_T(x)); }

#for T in complexes
fn append_T(z: T) {
    append_R(z.x);
    append_R(z.y);
}

// Mesa's software driver gives a thread 65,535 rounds for all its loops together, and then silently ends each loop
// after one round. So a last loop of two rounds tells whether that has happened.
#once
fn check_loops() {
    var ones = 0u;
    while ones < 2u + zero { ones = ones * 2u + 1u; }
    if ones != 3u { atomicStore(&journal[15], 1u); }
}
