"""The page's part of the test of a service that has an API key."""

from playwright.sync_api import expect

from tests.serving.driving import download_reel, wait_for_picture


def use_the_page_with_a_key(page, service, video, key):
    alert = page.get_by_role("alert")

    def enter(typed):
        page.fill("#key", typed)
        page.press("#key", "Enter")

    def accept_the_old_key(route):
        route.continue_(headers=route.request.headers | {"authorization": f"Bearer {key}"})

    page.goto(service.url)
    enter("wrong")
    expect(alert).to_have_text("That API key is not right.")
    enter("s3\N{EN DASH}cret")
    expect(alert).to_contain_text("not right. It has the character “\N{EN DASH}”")

    # The key is changed while the page is open. The drop then goes on once the new one is entered.
    page.route("**/v1/**", accept_the_old_key)
    enter("old")
    expect(page.locator("#limits")).to_contain_text("Up to")
    page.unroute("**/v1/**")
    page.set_input_files("#file", video)
    expect(alert).to_have_text("The service no longer takes your API key. Enter the current one to go on.")
    enter(key)
    expect(page.locator("#name")).to_have_text(video.name)
    wait_for_picture(page)
    expect(page.locator("#previewed")).to_be_hidden()

    page.reload()
    expect(page.locator("#previewed")).to_be_visible()
    wait_for_picture(page)
    assert download_reel(page, 4) == (160, 96)
    assert (page.problems, [url for url in page.requests_made if key in url]) == ([], [])
