"""One procedural building: storeys, windows, balconies, shops, a door and a roof.

Lengths are metres, in the building's own frame (see `panels`). The order of the random draws fixes what a seed gives.
"""

from collections.abc import Sequence

import numpy as np

from urbanbench.benchmark.types import VOID
from urbanbench.datasets.facade_classes import BALCONY, DOOR, ROOF, SHOP, SKY, WALL, WINDOW
from urbanbench.datasets.synthetic.street.panels import Finish, PanelSet
from urbanbench.datasets.synthetic.street.shading import AIR, BRICK, DISPLAY, GLASS, PLAIN, RAILING, STONE, TILES, WOOD

Rgb = tuple[int, int, int]

WALL_STYLES = [
    ((205, 190, 160), STONE),
    ((225, 220, 205), STONE),
    ((150, 85, 65), BRICK),
    ((215, 175, 115), PLAIN),
    ((160, 160, 160), PLAIN),
]
ROOF_COLOURS = [(85, 90, 105), (120, 125, 135), (150, 80, 55), (60, 60, 65)]
PAINT_COLOURS = [(35, 70, 50), (40, 50, 90), (110, 35, 35), (90, 60, 35), (35, 35, 38), (190, 185, 170)]
GLASS_COLOUR = (70, 78, 90)
CURTAIN_COLOUR = (175, 172, 165)
DISPLAY_COLOUR = (75, 72, 70)
IRON_COLOUR = (45, 45, 48)
PAVEMENT_COLOUR = (115, 112, 108)
SKY_FINISH = Finish(SKY, np.zeros(3), AIR)

END_WALL_M = 0.4  # beyond the outermost bays
SLAB_THICKNESS_M = 0.15  # of a balcony's floor
RAILING_HEIGHT_M = 0.9
AWNING_DEPTH_M = 1.1
PAVEMENT_WIDTH_M = 2.2
CAR_LENGTH_M = 4.2
CAR_WIDTH_M = 1.6
ROOF_RISE_AND_RUN_M = {"mansard": (3.0, 1.1), "pitched": (2.0, 2.4), "flat": (0.6, 0.0)}
BLIND_BAY_SHARE = 0.04  # with no window


class StreetBuilding:
    UPPER_STOREYS = (2, 6)  # the least, and one more than the most
    GROUND_FLOOR_M = (3.4, 4.6)
    SHOP_SHARE = 0.8
    SLAB_LABEL = BALCONY  # of a balcony's floor

    def __init__(self, random: np.random.Generator, width: float) -> None:
        self.random = random
        self.width = width
        self.panels = PanelSet()
        self.boxes: list[tuple[float, ...]] = []  # the ground truth of elements: label, lowest corner, highest corner

        colour, material = WALL_STYLES[random.integers(len(WALL_STYLES))]
        self.wall = Finish(WALL, self._vary(colour, spread=14), material)
        rough_bay_width = random.uniform(2.3, 3.2)
        bays = max(2, round(width / rough_bay_width))
        self.bay_width = (width - 2 * END_WALL_M) / bays
        self.bay_centres = END_WALL_M + self.bay_width * (np.arange(bays) + 0.5)
        self.bay_borders = self.bay_centres[1:] - self.bay_width / 2
        self.window_width = random.uniform(0.36, 0.52) * self.bay_width
        self.window_inset = random.uniform(0.08, 0.35)
        self.glass_colour = self._vary(GLASS_COLOUR, spread=18)
        self.has_shutters = self._chance(0.3)

        ground_floor_height = self._add_ground_floor()
        eaves = self._add_upper_storeys(ground_floor_height)
        self._add_ledge(eaves, height=0.3, depth=random.uniform(0.15, 0.5))  # the cornice
        self._add_roof(eaves)
        self._add_pavement()

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _pick(self, colours: Sequence[Rgb]) -> Rgb:
        return colours[int(self.random.integers(len(colours)))]

    def _vary(self, colour: Rgb, spread: float) -> np.ndarray:
        """`spread` is the standard deviation of the brightness, in grey levels."""
        brightness = self.random.normal(0, spread)
        tint = self.random.normal(0, spread / 3, 3)
        return np.clip(np.array(colour) + brightness + tint, 5, 250)

    def _paint_colour(self) -> np.ndarray:
        return self._vary(self._pick(PAINT_COLOURS), spread=12)

    def _shop_finish(self) -> Finish:
        return Finish(SHOP, self._paint_colour(), PLAIN)

    def _window_finish(self) -> Finish:
        has_curtains = self._chance(0.25)
        if has_curtains:
            return Finish(WINDOW, self._vary(CURTAIN_COLOUR, spread=25), GLASS)
        brightness = self.random.uniform(0.6, 1.4)
        return Finish(WINDOW, self.glass_colour * brightness, GLASS)

    def _add_wall(self, left: float, right: float, bottom: float, top: float, finish: Finish) -> None:
        """In the plane of the facade."""
        self.panels.add_front(left, right, bottom, top, 0, finish)

    def _add_ledge(self, top: float, height: float, depth: float) -> None:
        self.panels.add_block((0, top - height, 0), (self.width, top, depth), self.wall)

    def _add_opening(self, left: float, right: float, bottom: float, top: float, pane: Finish, reveal: Finish) -> None:
        """A window or a door, set back in the wall. The reveal is the sides of the recess."""
        back = -self.window_inset
        low = (left, bottom, back)
        high = (right, top, 0)
        self.panels.add_front(left, right, bottom, top, back, pane)
        self.panels.add_sides(low, high, reveal, inward=True)
        if pane.label != SHOP:
            self.boxes.append((pane.label, *low, *high))

    def _add_ground_floor(self) -> float:
        """A door, and shop fronts or windows in the other bays. Returns its height."""
        height = self.random.uniform(*self.GROUND_FLOOR_M)
        has_shops = self._chance(self.SHOP_SHARE)
        door_bay = self.random.integers(len(self.bay_centres))
        borders = [0, *self.bay_borders, self.width]
        shop_front = self._shop_finish()
        for bay, centre in enumerate(self.bay_centres):
            surround = self.wall
            pane = self._window_finish()
            half_width = self.window_width / 2
            bottom = 1.1
            top = height - 0.7
            if bay == door_bay:
                pane = Finish(DOOR, self._paint_colour(), WOOD)
                half_width = self.bay_width * self.random.uniform(0.26, 0.4)
                bottom = 0.0
            elif has_shops:
                is_same_shop = self._chance(0.7)
                if not is_same_shop:
                    shop_front = self._shop_finish()
                surround = shop_front
                pane = Finish(SHOP, self._vary(DISPLAY_COLOUR, spread=20), DISPLAY)
                half_width = self.bay_width * 0.43
                bottom = 0.4
                top = height - 1.0
                if self._chance(0.25):
                    self._add_awning(centre - half_width, 2 * half_width, top)

            left = centre - half_width
            right = centre + half_width
            bay_left = borders[bay]
            bay_right = borders[bay + 1]
            self._add_opening(left, right, bottom, top, pane, surround)
            self._add_wall(bay_left, left, bottom, top, surround)
            self._add_wall(right, bay_right, bottom, top, surround)
            self._add_wall(bay_left, bay_right, 0, bottom, surround)
            self._add_wall(bay_left, bay_right, top, height, surround)
        return height

    def _add_awning(self, left: float, width: float, window_top: float) -> None:
        outer_corner = (left, window_top - 0.4, AWNING_DEPTH_M)
        up_to_wall = (0, 0.6, -AWNING_DEPTH_M)
        self.panels.add(outer_corner, (width, 0, 0), up_to_wall, self._shop_finish())

    def _add_upper_storeys(self, floor: float) -> float:
        """From the height `floor` up. Returns the height of the eaves."""
        random = self.random
        storey_height = random.uniform(2.7, 3.4)
        sill_height = random.uniform(0.15, 0.95)
        lintel_height = random.uniform(0.3, 0.6)
        balconies = random.choice(["none", "single", "running"], p=[0.15, 0.45, 0.4])
        storeys = int(random.integers(*self.UPPER_STOREYS))
        has_string_courses = self._chance(0.6)

        for storey in range(storeys):
            has_running_balcony = balconies == "running" and storey in (1, storeys - 1)
            has_single_balconies = False
            if balconies != "none" and not has_running_balcony:
                has_single_balconies = storey == 0 or self._chance(0.6)
            ceiling = floor + storey_height
            balcony_floor = floor + SLAB_THICKNESS_M
            sill = floor + sill_height
            if has_running_balcony or has_single_balconies:
                sill = balcony_floor
            self._add_storey(floor, ceiling, sill, head=ceiling - lintel_height)

            if has_running_balcony:
                self._add_balcony(0.3, self.width - 0.3, balcony_floor, depth=random.uniform(0.5, 0.9))
            depth = random.uniform(0.15, 0.6)
            if has_single_balconies:
                half_width = self.window_width * 0.62
                for centre in self.bay_centres:
                    self._add_balcony(centre - half_width, centre + half_width, balcony_floor, depth)
            if has_string_courses:
                self._add_ledge(floor, height=0.2, depth=0.12)
            floor = ceiling
        return floor

    def _add_storey(self, floor: float, ceiling: float, sill: float, head: float) -> None:
        """A row of windows, from the height of their sills to that of their heads, and the wall about them."""
        self._add_wall(0, self.width, floor, sill, self.wall)
        self._add_wall(0, self.width, head, ceiling, self.wall)
        half_width = self.window_width / 2
        shutter = Finish(WALL, self.wall.colour * 0.3 + 110, WOOD)
        has_window = self.random.random(len(self.bay_centres)) > BLIND_BAY_SHARE
        wall_start = 0.0
        for centre in self.bay_centres[has_window]:
            left = centre - half_width
            right = centre + half_width
            self._add_wall(wall_start, left, sill, head, self.wall)
            self._add_opening(left, right, sill, head, self._window_finish(), self.wall)
            if self.has_shutters:
                for shutter_left in (centre - 1.8 * half_width, right):
                    shutter_right = shutter_left + 0.8 * half_width
                    self.panels.add_front(shutter_left, shutter_right, sill, head, z=0.05, finish=shutter)
            wall_start = right
        self._add_wall(wall_start, self.width, sill, head, self.wall)

    def _add_balcony(self, left: float, right: float, floor: float, depth: float) -> None:
        railing = Finish(BALCONY, self._vary(IRON_COLOUR, spread=8), RAILING)
        slab = self.wall._replace(label=self.SLAB_LABEL)
        top = floor + RAILING_HEIGHT_M
        low = (left, floor - SLAB_THICKNESS_M, 0)
        high = (right, top, depth)
        self.panels.add_block(low, (right, floor, depth), slab)
        self.panels.add_front(left, right, floor, top, depth, railing)
        self.panels.add_sides((left, floor, 0), high, railing, lid=False)
        self.boxes.append((BALCONY, *low, *high))

    def _add_roof(self, eaves: float) -> None:
        kind = str(self.random.choice(list(ROOF_RISE_AND_RUN_M), p=[0.55, 0.33, 0.12]))
        rise, run = ROOF_RISE_AND_RUN_M[kind]
        rise *= self.random.uniform(0.85, 1.2)
        colour = self._vary(self._pick(ROOF_COLOURS), spread=12)
        tiles = Finish(ROOF, colour, TILES)
        self._add_slope(eaves, 0, rise, run, self.wall if kind == "flat" else tiles)
        if kind == "mansard":
            for centre in self.bay_centres:
                self._add_dormer(centre, eaves, tiles)
        # Stereo drags a ragged fringe of sky along with every roofline.
        fringe_height = self.random.uniform(0.8, 1.8)
        self._add_slope(eaves + rise, -run, fringe_height, 0.6, SKY_FINISH)

    def _add_slope(self, y: float, z: float, rise: float, run: float, finish: Finish) -> None:
        """As wide as the building. From its lower edge it leans away from the street."""
        self.panels.add((0, y, z), (self.width, 0, 0), (0, rise, -run), finish)

    def _add_dormer(self, centre: float, eaves: float, cheeks: Finish) -> None:
        half_width = self.window_width * 0.42
        left = centre - half_width
        right = centre + half_width
        bottom = eaves + 0.5
        top = eaves + 1.9
        front = -0.1
        back = -0.7
        low = (left, bottom, back)
        high = (right, top, front)
        self.panels.add_front(left, right, bottom, top, front, self._window_finish())
        self.panels.add_sides(low, high, cheeks)
        self.boxes.append((WINDOW, *low, *high))

    def _add_pavement(self) -> None:
        """And perhaps a parked car. Neither has a class."""
        kerb = PAVEMENT_WIDTH_M
        paving = Finish(VOID, self._vary(PAVEMENT_COLOUR, spread=10), STONE)
        self._add_slope(0, kerb, rise=0, run=PAVEMENT_WIDTH_M, finish=paving)
        if self._chance(0.5):
            left = self.random.uniform(0, max(self.width - CAR_LENGTH_M, 0))
            low = (left, 0.1, kerb)
            high = (left + CAR_LENGTH_M, 1.4, kerb + CAR_WIDTH_M)
            car_paint = Finish(VOID, self._paint_colour() * 1.3, PLAIN)
            self.panels.add_block(low, high, car_paint)
