"""The prompts that a booth comes with. The bundled recordings answer exactly these."""

SYSTEM = "You are at a science fair. Answer in two or three short, plain sentences."

QUICK = (
    "Why is the sky blue?",
    "What do plants need to grow?",
    "Why do we need sleep?",
    "How do fish breathe?",
)

LONG_QUESTION = "How do honeybees tell each other where the flowers are?"
LONG_PAGE = """\
A honeybee colony in summer holds tens of thousands of bees, and nobody gives the orders. The \
queen lays eggs, more than a thousand on a good day, but she does not decide who does what. \
Each worker finds her own job from what she sees, smells and feels around her, and the jobs \
change as she ages.

A young worker starts by cleaning the cell that she hatched from. A few days later she becomes \
a nurse, and feeds the larvae. Then glands on her belly begin to make flakes of wax, which she \
chews and presses into comb. The cells have six sides, a shape that holds the most honey for \
the least wax. At about three weeks old she takes a turn as a guard at the entrance, and only \
after that does she fly out to look for food.

A forager brings home nectar in a pouch inside her body, and pollen in baskets on her back \
legs. When she has found a rich patch of flowers, she tells the others with a dance. In the \
dark of the hive she runs in a straight line across the comb, shaking her body from side to \
side, then loops back and runs the line again. This is called the waggle dance. The angle of \
the line gives the direction of the flowers, measured from the sun. The longer she waggles, the \
farther away they are. Other bees follow her closely, feel the dance with their antennae, and \
then fly off to the right place, which may be several kilometres away.

Nectar is mostly water, and would spoil if it were stored as it is. So the bees pass it from \
mouth to mouth, spread it thinly in the cells, and fan it with their wings until it thickens \
into honey. Then they seal each cell with a lid of wax.

That honey is the fuel for winter. Honeybees do not sleep through the cold. They gather in a \
tight ball around the queen and shiver their flight muscles to make heat. Bees on the chilly \
outside slowly trade places with those in the warm middle, until the first flowers of spring \
open and the foragers can fly again."""

RACE_QUESTION = "Why does each lighthouse flash in its own pattern?"
RACE_PAGE = """\
A lighthouse has two jobs. It warns ships away from rocks, and it tells them where they are. \
For the second job, a sailor must be able to tell one light from another in the dark. So every \
lighthouse on a coast has its own pattern of flashes, which is printed on the chart. One may \
flash twice every ten seconds, and the next one just once. The lamp itself can be quite small. \
Rings of glass around it gather its light into a narrow beam, and the whole lens turns slowly, \
so that the beam sweeps across the sea."""
