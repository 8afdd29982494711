def plan_segment(*args):
    raise RuntimeError
