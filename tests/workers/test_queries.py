from types import SimpleNamespace

import pytest
from google.protobuf import text_format

from steerline.errors import SteerlineError
from steerline.v1 import queries_pb2 as pb
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.generation_pb2 import GenerateResponse
from steerline.v1.queries_pb2 import CatalogueItem, QueryClicks, QueryGenerator
from steerline.v1.scorer_pb2 import SuggestTask
from steerline.v1.training_pb2 import EntitySpan, Training, TrainingExample
from steerline_evaluators.catalogue import Catalogue
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.controllers.files import digest_of, read_card, shipped
from steerline_evaluators.items import Item
from steerline_evaluators.measuring import measure
from steerline_evaluators.queries.entities import Entity
from steerline_evaluators.queries.index import IMAGES
from steerline_evaluators.queries.words import keywords
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.config import EngineConfig
from steerline_workers.queries.building import trainer_for
from steerline_workers.queries.defaults import BASES, STARTER_TAGGER, STARTER_WRITER
from steerline_workers.queries.generated import candidates_of
from steerline_workers.queries.logged import Demand
from steerline_workers.queries.suggesting import Suggester
from steerline_workers.queries.titles import Title
from steerline_workers.training.plan import completed, first_card
from tests import tiny_controllers, tiny_queries
from tests.workers.harness import SHELF, Served, start

OWN, NEAR = pb.QUERY_ARM_ITEM2QUERY, pb.QUERY_ARM_ITEM2ITEM2QUERY
EXTRACTIVE, GENERATED = pb.QUERY_ARM_EXTRACTIVE, pb.QUERY_ARM_GENERATED
CONFIG = ScoringConfig(controller_cache=SHELF.name, scorer_device="cpu")
MUG = CatalogueItem(id="nova-red-steel-mug", title="Nova Red Steel Mug", category="Kitchen")
CHAIR = CatalogueItem(title="Zenith Blue Oak Chair", category=" furniture")
ODD = CatalogueItem(
    id="odd",
    title="Acme Green Oak Bowl, 12 oz",
    clicks=[
        QueryClicks(query=query, clicks=clicks)
        for query, clicks in [
            ("nova bowl", 50),
            ("12 oz bowls", 5),
            ("16 oz bowl", 40),
            ("unobtainium bowl", 30),
            ("Green  BOWL", 6),
        ]
    ],
)
LARGER = CatalogueItem(id="larger", title="Nova Bowl 16 oz")
# The tagger has not learned their script, which the writer has.
RUSSIAN = [
    CatalogueItem(id=brand, title=f"{brand} кружка", clicks=[{"query": "заря кружка", "clicks": 1}])
    for brand in ("Заря", "Луч")
]


def build(recipe, model, tagger, items):
    card = ControllerCard(training=completed(text_format.Merge(recipe, Training(model=model))))
    trainer = trainer_for(card, items, {"tagger": tagger}, EngineConfig(device="cpu"))
    for _ in trainer.steps():
        pass
    assert trainer.done == card.training.steps
    return tiny_controllers.shelve(trainer.finish(), SHELF.name)


def suggesting(served, digests):
    suggester = Suggester(CONFIG)

    def suggest(arm, *items, n=5, without=(), **settings):
        names = {role: role for role in digests if role not in without}
        generator = QueryGenerator(arm=arm, **names, **settings)
        task = SuggestTask(generator=generator, digests=digests, items=items, n=n)
        task.drafts.extend(suggester.draft(task) if arm == GENERATED else ())
        for draft in task.drafts:
            draft.replies.extend(call.reply for call in served.together(draft.requests))
        found = suggester.suggest(task)
        return found[0] if len(found) == 1 else found

    return suggest


@pytest.fixture(scope="module")
def shop(tiny, tmp_path_factory):
    root, served = tmp_path_factory.mktemp("shop"), Served(tiny["bart"].engine, tiny["bart"].name)
    encoder, images = (
        tiny_queries.encoder(root / "text"),
        tiny_queries.image_encoder(root / "image"),
    )
    tagger, items = tiny_queries.tagger(encoder, SHELF.name), [*tiny_queries.items(), ODD, LARGER]
    files = {
        "tagger": tagger,
        "index": build("query_index {}", images, tagger, items),
        "writer": build("query_writer {} steps: 2", served.name, tagger, items),
        "value": build("query_value {} steps: 80 learning_rate: 0.01", encoder, tagger, items),
    }
    served.controllers["writer"] = files["writer"]
    suggest = suggesting(served, {role: file.stem for role, file in files.items()})
    return SimpleNamespace(
        suggest=suggest, files=files, encoder=encoder, images=images, served=served
    )


def texts(found):
    return [query.text for query in found.queries]


def test_own_queries_are_ranked_by_tf_idf_and_an_unclicked_item_has_none(shop):
    clicked = CatalogueItem(id="acme-red-oak-mug", title="Acme Red Oak Mug")
    found, nothing = shop.suggest(OWN, clicked, MUG)
    assert texts(found) == ["red mug", "acme mug"] and not nothing.queries
    # 9 of its 11 clicks, on 2 of the 25 clicked items.
    assert found.queries[0].score == pytest.approx(9 / 11 * 2.6027, abs=1e-3)
    assert (found.queries[0].found_count, found.queries[0].types) == (6, ["colour", "product"])


def test_queries_that_find_nothing_or_name_another_brand_or_size_are_dropped(shop):
    item = CatalogueItem(id=ODD.id, title=ODD.title)
    assert set(texts(shop.suggest(OWN, item))) == {"12 oz bowls", "green bowl"}
    assert len(shop.suggest(OWN, item, unfiltered=True).queries) == 5


def test_a_brand_is_known_by_the_title_that_it_finds_and_a_size_by_its_unit(shop):
    clicks = [{"query": q, "clicks": 1} for q in ("hanes t-shirt", "cotton t-shirt", "12 inch pan")]
    titles = "Hanes Men's Black Cotton T-Shirt, Large", "Lodge 12 Inch Pan"
    items = [CatalogueItem(id=title, title=title, clicks=clicks) for title in titles]
    tagger = shipped()[STARTER_TAGGER]
    index = build("query_index {}", shop.images, tagger, items)
    suggest = suggesting(None, {"tagger": digest_of(tagger), "index": index.stem})
    others = "Gildan Women's White T-Shirt", "Lodge 10 Inch Pan, 12 Pack"
    found = suggest(NEAR, *(CatalogueItem(title=title) for title in others))
    assert list(map(texts, found)) == [["cotton t-shirt"]] * 2


def test_a_query_with_another_colour_or_audience_is_dropped(shop):
    typed = "blue jacket", "red jacket", "mens jacket", "jacket for women"
    titles = "Columbia Women's Red Jacket", "Columbia Men's Blue Jacket"
    clicks = [{"query": query, "clicks": 1} for query in typed]
    items = [CatalogueItem(id=title, title=title, clicks=clicks) for title in titles]
    tagger = shipped()[STARTER_TAGGER]
    index = build("query_index {}", shop.images, tagger, items)
    suggest = suggesting(None, {"tagger": digest_of(tagger), "index": index.stem})
    kept = [{"red jacket", "jacket for women"}, {"blue jacket", "mens jacket"}]
    for arm in (OWN, NEAR):
        assert [set(texts(each)) for each in suggest(arm, *items)] == kept


def test_with_a_script_that_the_tagger_lacks_queries_keep_to_the_title(shop):
    items, tagger = [*RUSSIAN, *tiny_queries.items()[:3]], shop.files["tagger"]
    index = build("query_index {}", shop.images, tagger, items)
    writer = build("query_writer {} steps: 1", shop.served.name, tagger, items)
    assert "Cyrillic" in read_card(writer).scripts
    files = {"tagger": tagger, "index": index, "writer": writer}
    suggest = suggesting(shop.served, {role: file.stem for role, file in files.items()})
    assert list(map(texts, suggest(OWN, *RUSSIAN))) == [["заря кружка"], []]
    assert not suggest(NEAR, CatalogueItem(title="Восток кружка")).queries
    assert suggest(GENERATED, RUSSIAN[1]).fallback == "keywords"


def test_neighbours_by_title_lend_their_queries_but_not_their_brand(shop):
    found = texts(shop.suggest(NEAR, MUG))
    assert found[0] == "red mug" and "acme mug" not in found
    every = texts(shop.suggest(NEAR, MUG, unfiltered=True, n=20))
    assert "acme mug" in every and all("mug" in text for text in every)


def test_neighbours_by_image_ignore_the_title_and_a_damaged_image_fails_alone(shop):
    image = tiny_queries.drawn("Mug", "Blue", shift=1, form="JPEG")
    items = [CatalogueItem(title="Red Chair", image=each) for each in (image, image[:200], b"GIF8")]
    found, *damaged = shop.suggest(NEAR, *items, unfiltered=True)
    assert set(texts(found)[:2]) == {"blue mug", "blue bowl"}
    assert [each.error for each in damaged] == ["image: must be a whole JPEG, PNG or WebP file"] * 2


def test_an_index_that_left_the_shelf_and_came_back_still_has_its_images(shop, tmp_path):
    shelved = Scorers(ScoringConfig(controller_cache=tmp_path)).shelved
    digest, content = shop.files["index"].stem, shop.files["index"].read_bytes()
    for _ in range(2):
        shelved.shelf.add_part(digest, 0, content, last=True)
        assert (shelved.index(shelved.shelf.file(digest)).folder / IMAGES).exists()
        shelved.shelf.remove(digest)


def test_an_image_finds_neighbours_in_its_own_category_or_else_the_title_does(shop):
    def lent(category):
        item = CatalogueItem(title="Oak Table", category=category)
        item.image = tiny_queries.drawn("Mug", "Blue")
        return {text.split()[0] for text in texts(shop.suggest(NEAR, item))}

    assert (lent("FURNITURE"), lent("Garden")) == ({"chair", "table"}, {"table"})


def test_extraction_follows_each_categorys_shoppers_or_the_types_asked_for(shop):
    assert [texts(each)[0] for each in shop.suggest(EXTRACTIVE, MUG, CHAIR)] == [
        "red mug",
        "chair oak",
    ]
    asked = shop.suggest(EXTRACTIVE, MUG, types=["Material", "brand", "product"])
    assert texts(asked) == ["steel nova mug"]
    with pytest.raises(SteerlineError, match="colour"):
        shop.suggest(EXTRACTIVE, MUG, types=["color"])


def test_an_item_that_the_snapshot_lacks_finds_itself(shop):
    new = CatalogueItem(title="Nova Red Steel Mug XL")
    counts = [
        each.queries[0].found_count
        for each in shop.suggest(EXTRACTIVE, MUG, new, types=["brand", "product"])
    ]
    assert counts == [6, 7]


def test_even_an_untrained_writer_keeps_to_the_titles_words(shop):
    found = shop.suggest(GENERATED, MUG)
    assert found.queries and not found.fallback
    assert all(set(text.split()) <= {"nova", "red", "steel", "mug"} for text in texts(found))
    scores = [query.score for query in found.queries]
    assert scores == sorted(scores, reverse=True) and len(set(texts(found))) == len(scores)


def test_demand_is_the_share_of_like_items_clicked_words_that_a_query_has(shop):
    title = titled(("brand", "Nova"), ("colour", "Red"), ("material", "Steel"), ("product", "Mug"))
    demand = Demand(Scorers(CONFIG).shelved.index(shop.files["index"]), MUG, title)
    assert demand.met_by("red mugs") > demand.met_by("blue mug") > demand.met_by("steel mug") > 0
    assert demand.met_by("steel chair") == 0
    assert demand.met_by("acme red blue green mug") == pytest.approx(1)


def titled(*parts):
    example = tiny_queries.tagged(parts)
    entities = [Entity(span.type, span.start, span.end) for span in example.entities]
    return Title.of(example.text, entities)


@pytest.mark.parametrize(
    "written, kept",
    [
        ("bronze ceiling fan", "bronze ceiling fan"),
        ("52 in ceiling fan", "52 in ceiling fan"),
        ("bay fan", "hampton bay ceiling fan"),
        ("rubbed ceiling", "oil rubbed bronze ceiling fan"),
        ("3.5 ft fan", "3.5 cu ft ceiling fan"),
        ("fan light kit", "ceiling fan with light kit"),
        ("fan lead", "ceiling fan no lead"),
        ("fan fan", "ceiling fan"),
        ("light kit fan", None),
        ("fan kid's", None),
        ("bronze", None),
        ("desk fan", None),
    ],
)
def test_a_garbled_entity_is_mended_and_a_beam_that_misses_the_product_is_dropped(written, kept):
    title = titled(
        ("brand", "Hampton Bay"), ("size", "52 in."), ("size", "3.5 cu. ft."),
        ("audience", "Kid's"), ("feature", "No Lead"), ("colour", "Oil Rubbed Bronze"),
        ("product", "Ceiling Fan"), ("feature", "with Light Kit"),
    )  # fmt: skip
    reply = GenerateResponse(outputs=[{"text": written, "token_ids": [1]}])
    found = candidates_of(title, {(): 1.0}, [reply])
    assert [each.text for each in found if title.is_named_by(each.parts)] == [kept] * bool(kept)


@pytest.mark.parametrize(
    "title, query",
    [
        ("FREE SHIPPING Hot Sale Leather Wallet", "leather wallet"),
        ("Garden Sprayer-DISCONTINUED", "garden sprayer"),
        ("(Cable Not Included) Charger", "charger"),
        ("Wasserkocher 1,7 Liter", "wasserkocher 1,7 liter"),
        ("Phone 8GB+256GB", "phone 8gb 256gb"),
        ("Vitamin A, 100 Count", "vitamin a"),
        ("Best Seller", "best seller"),
        (
            "Acme Pro 1.7 L Cordless Brushed Steel Electric Kettle, Red",
            "acme pro brushed steel electric kettle",
        ),
        ("Acme 7-1/4 in x 24 Saw Blade for Wood", "acme saw blade"),
        ("Acme Labs - Multivitamin", "acme labs multivitamin"),
    ],
)
def test_keywords_name_the_product_with_no_slogan_and_no_broken_number(title, query):
    assert keywords(title) == [query]


def test_the_value_model_prefers_what_was_clicked(shop):
    value = Scorers(CONFIG).shelved.value(shop.files["value"])
    clicked, ignored = value.rate([("red mug", MUG.title), ("gift", MUG.title)])
    assert clicked > 0 > ignored


def test_a_script_that_a_model_has_not_learned_gets_a_named_fallback(shop):
    titles = [CatalogueItem(title=title) for title in ("小米红色水杯", "Красная кружка", "!?")]
    chinese, russian, marks = shop.suggest(GENERATED, *titles, without=["index"])
    assert (texts(chinese)[0], chinese.fallback) == ("小米 水杯", "extractive")
    assert (texts(russian), russian.fallback) == (["красная кружка"], "keywords")
    assert not marks.queries and not marks.fallback


def test_the_metrics(shop):
    def values(spec, role, *items):
        catalogue = Catalogue(CONFIG)
        metric = catalogue.parse(spec)
        metric = catalogue.create(metric.name, metric.pinned("x@1", shop.files[role].stem))
        found = measure(metric, items, Scorers(CONFIG))
        return [each.reason or list(metric.item_values(each.data).values()) for each in found]

    asked = [
        Item(text=t, target_label="colour, product") for t in ("red mug", "mug red", "oak mug")
    ]
    assert values("entity_types", "tagger", *asked) == [[1, 0], [0, 2], [0, 1]]
    title = "Nova Green Oak Table"
    searches = [Item(text=t, prompt=title) for t in ("nova tables", "oak", "red mug", "sofa")]
    found = values("search:index=x", "index", *searches)
    assert found == [pytest.approx(each) for each in ([6, 1], [37, 0], [6, 0], [0, 0])]
    with pytest.raises(SteerlineError, match="must be of the kind query_index"):
        values("search:index=x", "tagger", *searches)


@pytest.mark.parametrize(
    "spans, complaint",
    [
        ([], "no example has one"),
        ([("colour", 0, 9)], "end <= 7"),
        ([("colour", 0, 5), ("product", 4, 7)], "overlap"),
        ([("a,b", 0, 3)], "no comma"),
    ],
)
def test_faulty_spans_are_refused(spans, complaint):
    entities = [EntitySpan(type=kind, start=start, end=end) for kind, start, end in spans]
    with pytest.raises(SteerlineError, match=complaint):
        first_card(
            completed(Training(tagger={})), [TrainingExample(text="red mug", entities=entities)] * 2
        )


def test_a_base_that_cannot_read_the_examples_is_refused(shop):
    examples = [tiny_queries.tagged([("product", "кружка")])] * 4
    with pytest.raises(SteerlineError, match="cannot read"):
        tiny_controllers.trainer(shop.encoder, "tagger {}", examples)


def test_the_starter_suggests_with_no_catalogue():
    files = {"tagger": shipped()[STARTER_TAGGER], "writer": shipped()[STARTER_WRITER]}
    assert sum(file.stat().st_size for file in files.values()) < 10e6
    assert all(card.command and card.data.terms for card in map(read_card, files.values()))
    served = Served(start(BASES["query_writer"]))
    served.controllers["writer"] = SimpleNamespace(stem=digest_of(files["writer"]))
    suggest = suggesting(served, {role: digest_of(file) for role, file in files.items()})
    kettle = CatalogueItem(title="Cuisinart 1.7 L Stainless Steel Electric Kettle, Red")
    found, chinese = suggest(GENERATED, kettle, CatalogueItem(title="包邮男士真皮商务皮鞋"))
    assert "kettle" in texts(found)[0] and not found.fallback
    assert (texts(chinese), chinese.fallback) == (["男士 真皮 商务 皮鞋"], "keywords")
    asked = texts(suggest(GENERATED, kettle, types=["colour", "material", "product"]))
    assert asked[0].startswith("red stainless steel") and asked[0].endswith("kettle")
    dress = CatalogueItem(title="Women's Floral Maxi Dress with Pockets")
    for arm in (GENERATED, EXTRACTIVE):
        assert all(text.endswith(("dress", "with pockets")) for text in texts(suggest(arm, dress)))
    detergent = CatalogueItem(title="Persil ProClean Power-Liquid Laundry Detergent, 96 Loads")
    assert texts(suggest(EXTRACTIVE, detergent, types=["size", "brand"])) == ["96 loads persil"]
