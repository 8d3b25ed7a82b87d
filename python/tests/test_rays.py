"""`hashfield.nerfacc` against plain PyTorch in f64, where the recorded vectors do not reach."""

import pytest
import torch
from support import error

import hashfield.nerfacc as nerfacc
from hashfield.nerfacc.estimators.occ_grid import _meshgrid3d
from hashfield.nerfacc.estimators.prop_net import get_proposal_requires_grad_fn

UNIT = [0, 0, 0, 1, 1, 1]


def plain_rendering(starts, ends, colors, sigmas, background):
    thickness = sigmas * (ends - starts)
    trans, alphas = (thickness - thickness.cumsum(-1)).exp(), 1 - (-thickness).exp()
    weights = (trans * alphas)[..., None]
    opacities, depths = weights.sum(-2), (weights * (starts + ends)[..., None] / 2).sum(-2)
    return (weights * colors).sum(-2) + background * (1 - opacities), opacities, depths / opacities, trans, alphas


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("background", [(4,), (6, 4)])
def test_rendering_is_differentiable_in_every_argument(device, packed, background):
    edges = torch.rand(6, 41, device=device).cumsum(1) / 10
    given = [
        edges[:, :-1],
        edges[:, 1:],
        *(torch.rand(shape, device=device) for shape in [(6, 40, 4), (6, 40), background]),
    ]

    def ours(starts, ends, colors, sigmas, background):
        indices = torch.arange(6, device=device).repeat_interleave(40) if packed else None
        starts, ends, colors, sigmas = (x.flatten(0, int(packed)) for x in (starts, ends, colors, sigmas))
        *pixels, extras = nerfacc.rendering(starts, ends, indices, 6, lambda *_: (colors, sigmas), None, background)
        return *pixels, extras["trans"].view(6, 40), extras["alphas"].view(6, 40)

    results = []
    for function, dtype in [(ours, torch.float32), (plain_rendering, torch.float64)]:
        leaves = [x.to(dtype, copy=True).requires_grad_() for x in given]
        outputs = function(*leaves)
        results.append((*outputs, *torch.autograd.grad(sum(y.sin().sum() for y in outputs), leaves)))
    for actual, expected in zip(*results):
        assert error(actual, expected) <= 1e-5


def test_opaque_and_nan_samples(device):
    starts, indices = torch.arange(6.0, device=device), torch.tensor([0, 0, 0, 1, 1, 1], device=device)
    sigmas = torch.tensor([0.0, torch.inf, 1.0, 1.0, torch.nan, 1.0], device=device, requires_grad=True)
    weights, _, _ = nerfacc.render_weight_from_density(starts, starts + 1, sigmas, ray_indices=indices)
    weights[:3].sum().backward()
    assert weights[:3].tolist() == pytest.approx([0, 1, 0])
    assert weights[4:].isnan().all()
    assert sigmas.grad[:3].isfinite().all()


def test_a_product_has_its_gradient_at_zero(device):
    values = torch.tensor([2.0, 0.0, 3.0, 5.0], device=device, requires_grad=True)
    products = nerfacc.inclusive_prod(values, torch.tensor([[0, 4]], device=device))
    assert torch.autograd.grad(products.sum(), values)[0].tolist() == [1, 38, 0, 0]


def test_second_derivatives_are_right_or_refused(device):
    values, info = torch.rand(5, device=device, requires_grad=True), torch.tensor([[0, 5]], device=device)

    def curvature(function):
        (slope,) = torch.autograd.grad(function(values).square().sum(), values, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), values)[0]

    assert error(curvature(lambda x: nerfacc.inclusive_sum(x, info)), curvature(nerfacc.inclusive_sum)) <= 1e-5
    for function in (nerfacc.exclusive_prod, nerfacc.render_transmittance_from_alpha):
        with pytest.raises(NotImplementedError, match="second derivative"):
            curvature(lambda x, function=function: function(x, info))


def test_marching_keeps_the_occupied_middles_of_any_grid(device):
    binaries = torch.rand(1, 3, 5, 7, device=device) < 0.5
    box = torch.tensor([[-1.0, 0.0, 1.0, 2.0, 1.0, 3.0]], device=device)
    origins = 4 * torch.randn(50, 3, device=device)
    directions = (box[:, :3] + torch.rand(50, 3, device=device) - origins) / 3
    origins[0], directions[1], directions[2, 0] = torch.nan, 0, torch.inf
    intervals, samples, _ = nerfacc.traverse_grids(origins, directions, binaries, box, step_size=1 / 64)

    middles = (torch.arange(1024, device=device).double() + 0.5) / 64
    unit = (origins[:, None] + directions[:, None] * middles[:, None] - box[:, :3]) / (box[:, 3:] - box[:, :3])
    inside = ((unit >= 0) & (unit < 1)).all(-1)
    cells = (unit * unit.new_tensor([3, 5, 7])).long() * inside[..., None]
    rays, steps = (inside & binaries[0][cells.unbind(-1)]).nonzero().T
    assert len(rays) > 500
    assert torch.equal(samples.ray_indices, rays)
    assert torch.equal(samples.vals.double(), middles[steps])
    assert torch.equal(intervals.vals[intervals.is_left].double(), middles[steps] - 1 / 128)
    assert torch.equal(intervals.vals[intervals.is_right].double(), middles[steps] + 1 / 128)
    assert len(intervals.vals) < 1.5 * len(rays)


@pytest.mark.parametrize("step", [0.125, 0])
def test_a_limited_traversal_can_be_continued(device, step):
    binaries = torch.tensor([1, 0, 1, 1, 0, 1, 1, 1], dtype=torch.bool, device=device).view(1, 8, 1, 1)
    origins, directions = torch.tensor([[[-1, 0.5, 0.5]] * 2, [[1, 0, 0]] * 2], device=device)
    box, stops, mask, found = origins.new_tensor([UNIT]), None, torch.tensor([True, False], device=device), []
    for _ in range(3):
        _, samples, stops = nerfacc.traverse_grids(
            origins, directions, binaries, box, stops, None, step, 0, 4, True, mask
        )
        found.append((samples.vals[samples.is_valid] * 8 - 8.5).tolist())
    assert found == [[0, 2, 3, 5], [6, 7], []]


@pytest.mark.parametrize("cone", [0, 0.05])
def test_many_rays_are_each_as_alone(device, cone):
    grid = nerfacc.OccGridEstimator(UNIT, 8, levels=2).to(device)
    grid.binaries = torch.rand(2, 8, 8, 8, device=device) < 0.3
    origins, directions = torch.rand(2, 7, 3, device=device) - 0.4

    def render(repeats):
        rays = origins.repeat(repeats, 1), directions.repeat(repeats, 1)
        indices, starts, ends = grid.sampling(*rays, render_step_size=0.05, cone_angle=cone)
        shade = lambda *_: (ends[:, None].sin(), starts)  # noqa: E731
        return torch.cat(nerfacc.rendering(starts, ends, indices, 7 * repeats, shade, None, ends.new_ones(1))[:3], 1)

    assert render(1)[:, 1].any()
    assert error(render(1000), render(1).repeat(1000, 1)) <= 1e-6


def test_lenses_are_undone(device):
    points, k = torch.rand(3, 50, 2, device=device) - 0.5, torch.rand(8, 3, 1, 1, device=device) / 10
    r2, uv, p = points.square().sum(-1, keepdim=True), points.prod(-1, keepdim=True), torch.cat([k[2], k[3]], -1)
    radial = (1 + k[0] * r2 + k[1] * r2**2 + k[4] * r2**3) / (1 + k[5] * r2 + k[6] * r2**2 + k[7] * r2**3)
    seen = points * radial + 2 * p * uv + p.flip(-1) * (r2 + 2 * points**2)
    assert error(nerfacc.cameras.opencv_lens_undistortion(seen, torch.cat(list(k), -1)), points) <= 1e-5
    angle = r2.sqrt().atan()
    seen = points / r2.sqrt() * angle * (1 + sum(k[i, 0] * angle ** (2 * i + 2) for i in range(4)))
    assert error(nerfacc.cameras.opencv_lens_undistortion_fisheye(seen, k[:4, 0, 0, 0]), points) <= 1e-5


def test_endless_marching_is_refused(device):
    rays = torch.ones(4, 3, device=device)
    with pytest.raises(ValueError, match="too many steps"):
        nerfacc.ray_marching(rays, rays)


def test_bad_arguments_name_their_cause(device):
    values, indices = torch.ones(3, device=device), torch.tensor([0, 1, 7], device=device)
    with pytest.raises(ValueError, match=r"`ray_indices` must have the shape \[2\]"):
        nerfacc.render_weight_from_alpha(values[:2], ray_indices=indices)
    if device.type == "cpu":
        with pytest.raises(ValueError, match="from 0 to 1"):
            nerfacc.accumulate_along_rays(values, None, indices, 2)
        with pytest.raises(ValueError, match="sorted"):
            nerfacc.exclusive_sum(values, indices=indices.flip(0))
    else:
        with pytest.raises(ValueError, match="is on cpu"):
            nerfacc.render_weight_from_alpha(values, ray_indices=indices.cpu())
        assert nerfacc.accumulate_along_rays(values, None, indices, 2).tolist() == [[1], [1]]
        assert nerfacc.render_weight_from_alpha(values, ray_indices=indices, n_rays=2)[0].tolist() == [1, 1, 0]


def test_packed_importance_sampling_is_the_batched_one(device):
    edges, cdfs = torch.rand(2, 3, 9, device=device).cumsum(-1)
    cdfs[2, 4] = torch.nan
    packed = nerfacc.RayIntervals(edges.flatten(), torch.tensor([[0, 9], [9, 9], [18, 9]], device=device))
    intervals, samples = nerfacc.importance_sampling(packed, cdfs.flatten(), torch.tensor([5, 0, 2], device=device))
    first, last = (nerfacc.importance_sampling(nerfacc.RayIntervals(edges), cdfs, n) for n in (5, 2))
    for ours, a, b in zip((intervals, samples), first, last):
        assert error(ours.vals, torch.cat([a.vals[0], b.vals[2]])) <= 1e-6
    assert intervals.is_left.tolist() == [True] * 5 + [False, True, True, False]
    left, right = nerfacc.searchsorted(packed, samples)
    assert ((packed.vals[left] <= samples.vals) & (samples.vals < packed.vals[right]) & (right == left + 1)).all()


def test_stratified_samples_follow_the_generator(device):
    edges = torch.linspace(0, 1, 3, device=device).repeat(4000, 1)

    def draw():
        return nerfacc.importance_sampling(nerfacc.RayIntervals(edges), edges, 4, stratified=True)[1].vals

    torch.manual_seed(3)
    first, second = draw(), draw()
    torch.manual_seed(3)
    assert torch.equal(draw(), first)
    torch.manual_seed(4)
    phases = 4 * torch.stack([first[:, 0], first[:, 0].roll(1), second[:, 0], draw()[:, 0]])
    assert error(first.diff(), torch.full_like(first.diff(), 0.25)) <= 1e-5
    assert (phases.sort().values - torch.linspace(0, 1, 4000, device=device)).abs().max() < 0.035
    assert (phases.corrcoef() - torch.eye(4, device=device)).abs().max() < 0.07


def test_a_captured_graph_draws_new_samples(cuda):
    edges, graph = torch.linspace(0, 1, 3, device=cuda).repeat(1000, 1), torch.cuda.CUDAGraph()
    nerfacc.importance_sampling(nerfacc.RayIntervals(edges), edges, 4, stratified=True)
    with torch.cuda.graph(graph):
        samples = nerfacc.importance_sampling(nerfacc.RayIntervals(edges), edges, 4, stratified=True)[1].vals
    graph.replay()
    first = samples.clone()
    graph.replay()
    assert (samples != first).float().mean() > 0.99


def ball(points):
    return (points.norm(dim=-1, keepdim=True) < 0.5).float()


def test_occupancy_grids_find_a_ball(device):
    grid = nerfacc.OccGridEstimator([-1, -1, -1, 1, 1, 1], 16, levels=2).to(device)
    old = nerfacc.OccupancyGrid([-1, -1, -1, 1, 1, 1], 32, nerfacc.ContractionType.UN_BOUNDED_SPHERE).to(device)
    grid.occs[0] = -1
    for step in range(0, 320, 16):
        grid.update_every_n_steps(step, ball)
        old.every_n_step(step, ball)
    origins, directions = torch.tensor([[[0.01, 0.01, -3]], [[0, 0, 1]]], device=device)
    for _, starts, ends in (
        grid.sampling(origins, directions),
        nerfacc.ray_marching(origins, directions, grid=old, far_plane=9),
    ):
        assert (starts.min().item(), ends.max().item()) == pytest.approx((2.5, 3.5), abs=0.01)
    assert grid.occs[0] == -1
    assert list(grid.state_dict()) == ["resolution", "aabbs", "occs", "binaries"]
    assert list(old.state_dict()) == ["_roi_aabb", "_binary", "resolution", "occs"]
    with pytest.raises(RuntimeError, match="training mode"):
        grid.eval().update_every_n_steps(0, ball)


def test_a_query_says_whether_a_cell_is_occupied(device):
    grid = nerfacc.OccupancyGrid(UNIT, [2, 1, 1]).to(device)
    grid.every_n_step(0, lambda points: torch.where(points[:, :1] < 0.5, 0.001, 0.3))
    found = grid.query_occ(torch.tensor([[0.25, 0.5, 0.5], [0.75, 0.5, 0.5], [2, 0.5, 0.5]], device=device))
    assert found.dtype == torch.bool
    assert found.tolist() == [False, True, False]


def test_a_subclass_chooses_the_cells_to_probe(device):
    class Odd(nerfacc.OccGridEstimator):
        def _get_all_cells(self):
            return [cells[1::2] for cells in super()._get_all_cells()]

    class First(nerfacc.OccupancyGrid):
        def _sample_uniform_and_occupied_cells(self, n):
            return self._get_all_cells()[:n]

    odd, first = Odd(UNIT, [4, 1, 1], levels=2).to(device), First(UNIT, 2).to(device)
    odd.update_every_n_steps(0, lambda points: torch.ones_like(points[:, 0]))
    first.every_n_step(256, lambda points: torch.ones_like(points[:, 0]))
    assert odd.occs.tolist() == [0, 1] * 4
    assert first.occs.tolist() == [1, 1] + [0] * 6
    assert _meshgrid3d(odd.resolution, device)[3, 0, 0].tolist() == [3, 0, 0]


def test_a_box_may_be_two_corners(device):
    box, point = torch.tensor([[-1.0, 0, 1], [1, 4, 2]], device=device), torch.tensor([[0.0, 1, 2]], device=device)
    unit = nerfacc.contract(x=point, roi=box)
    assert unit.tolist() == [[0.5, 0.25, 1]]
    assert torch.equal(nerfacc.contract_inv(unit, box), point)
    assert torch.equal(nerfacc.OccupancyGrid(box, 2).roi_aabb, box.flatten())
    with pytest.raises(ValueError, match=r"`roi` must have the shape \[6\], not \[1, 3\]"):
        nerfacc.contract(point, box[:1])


def test_limits_and_steps_may_be_numbers_or_tensors(device):
    grid = nerfacc.OccGridEstimator(UNIT, 2).to(device)
    grid.binaries.fill_(True)
    rays = torch.tensor([[[0.5, 0.5, 0]], [[0, 0, 1]]], device=device)
    assert grid.sampling(*rays, t_min=0.25, t_max=0.75, render_step_size=0.25)[1].tolist() == [0.25, 0.5]
    _, starts, ends = grid.sampling(*rays, render_step_size=rays.new_tensor([0.25]), stratified=True)
    assert 0 < starts[0] < 0.25
    assert error(ends, starts + 0.25) <= 1e-6


def test_weights_of_several_columns_add_up(device):
    weights, indices = torch.arange(6.0, device=device).view(3, 2), torch.tensor([0, 0, 1], device=device)
    assert nerfacc.accumulate_along_rays(weights, indices).tolist() == [[2, 4], [4, 5]]
    assert nerfacc.accumulate_along_rays(weights, indices, weights[:, 1:]).tolist() == [[6, 10], [20, 25]]


def test_no_columns_still_reach_the_field(device):
    scale, none = torch.ones(1, device=device, requires_grad=True), torch.empty(0, 1, device=device)
    shade = lambda starts, *_: (scale * starts.expand(-1, 3), scale * starts)  # noqa: E731
    colors, _, _ = nerfacc.rendering(none, none, none[:, 0].long(), 2, shade)
    assert torch.autograd.grad(colors.sum(), scale)[0].tolist() == [0]


def test_a_proposal_learns_where_the_density_is(device):
    logits = torch.zeros(32, device=device, requires_grad=True)
    estimator = nerfacc.PropNetEstimator(torch.optim.Adam([logits], 0.2)).to(device)
    is_due = get_proposal_requires_grad_fn(2, 50)

    def proposal(starts, ends):
        return logits.exp()[((starts + ends) * 4).long().clamp(max=31)]

    for step in range(150):
        due = is_due(step)
        starts, ends = estimator.sampling([proposal], [32], 16, 8, 0.0, 4.0, "uniform", True, due)
        in_wall = ((starts + ends) / 2 - 2.75).abs() < 0.25
        trans, _ = nerfacc.render_transmittance_from_density(starts, ends, 20.0 * in_wall)
        estimator.update_every_n_steps(trans, due)
    # The wall is an eighth of the ray.
    assert in_wall.float().mean() > 3 / 8
