"""Worker processes fill the rows of one array on the GPU, which is never copied between them."""

import multiprocessing

import baracuda as bc


def fill(row, value):
    row[...] = value
    bc.synchronize()  # before the parent is told that this is done


if __name__ == "__main__":
    if not bc.cuda.is_available():
        print("This example needs a GPU.")
        raise SystemExit
    table = bc.cuda.share(bc.zeros((4, 1000), device="cuda"))
    with multiprocessing.get_context("spawn").Pool(2) as workers:
        workers.starmap(fill, zip(table, range(4), strict=True))
    print(table.sum(axis=1))
    assert table[:, 0].tolist() == [0, 1, 2, 3]
